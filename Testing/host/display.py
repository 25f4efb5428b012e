"""A private X server, so that tests need no screen and disturb none."""

import os
import subprocess


def start_virtual_display():
    """The server ends with its last client. Ending it sooner would make Xlib abort this process."""
    command = ["Xvfb", "-displayfd", "1", "-screen", "0", "1920x1080x24", "-nolisten", "tcp", "-terminate"]
    server = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True)
    os.environ.update(DISPLAY=f":{int(server.stdout.readline())}", QT_QPA_PLATFORM="xcb")
    return server
