"""Headless Chromium, driven through its DevTools pipe."""

import json
import subprocess


class Browser:
    def __init__(self, folder):
        line = 'exec chromium --headless --no-sandbox --remote-debugging-pipe "$@" 3<&0 4>&1 >&2'
        flags = [f"--user-data-dir={folder}", "--disable-background-networking", "about:blank"]
        self.process = subprocess.Popen(
            ["sh", "-c", line, "sh", *flags], stdin=subprocess.PIPE, stdout=subprocess.PIPE
        )
        self.session, self.unread = {}, b""
        target = self.call("Target.createTarget", url="about:blank")
        self.session = self.call("Target.attachToTarget", flatten=True, **target)
        self.call("Runtime.enable")
        size = {"width": 1280, "height": 640, "deviceScaleFactor": 1, "mobile": False}
        self.call("Emulation.setDeviceMetricsOverride", **size)

    def call(self, method, **params):
        request = {"id": 1, "method": method, "params": params, **self.session}
        self.process.stdin.write(json.dumps(request).encode() + b"\0")
        self.process.stdin.flush()
        while True:
            while b"\0" not in self.unread:
                more = self.process.stdout.read1()
                assert more, "Chromium ended"
                self.unread += more
            text, self.unread = self.unread.split(b"\0", 1)
            reply = json.loads(text)
            assert reply.get("method") != "Runtime.exceptionThrown", reply
            if "id" in reply:
                return reply["result"]

    def value(self, script):
        """The script's value, once a frame has been drawn."""
        wrapped = f"new Promise(requestAnimationFrame).then(() => {script})"
        reply = self.call(
            "Runtime.evaluate", expression=wrapped, awaitPromise=True, returnByValue=True
        )
        assert "exceptionDetails" not in reply, reply
        return reply["result"].get("value")

    def open(self, path):
        self.call("Page.navigate", url=path.as_uri())
        while self.value("document.readyState") != "complete":
            pass

    def mouse(self, kind, x, y, **more):
        self.call("Input.dispatchMouseEvent", type=kind, x=x, y=y, **more)

    def press(self, key):
        self.call("Input.dispatchKeyEvent", type="keyDown", key=key)

    def close(self):
        self.session = {}
        self.call("Browser.close")
        self.process.communicate()
