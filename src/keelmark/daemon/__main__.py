import os

from keelmark.daemon.supervisor import serve

# The agent waits for every pipe that it gave its hook to close, and some are not marked close-on-exec.
os.closerange(3, 1024)
serve()
