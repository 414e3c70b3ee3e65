from keelmark.daemon.supervisor import serve

serve()
