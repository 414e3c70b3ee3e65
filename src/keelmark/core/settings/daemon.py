"""The agent hook and the daemon behind it."""

from keelmark.core.settings.setting import Setting, count, seconds, switch

DAEMON = Setting("daemon", True, switch, "Let hooks start and use the daemon")
DAEMON_IDLE = Setting("daemon_idle", 1800.0, seconds, "The daemon leaves after this long without a hook")
HOOK_DEADLINE_MS = Setting("hook_deadline_ms", 8000, count, "The longest that a hook makes an agent wait")

SETTINGS = (DAEMON, DAEMON_IDLE, HOOK_DEADLINE_MS)
