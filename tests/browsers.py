"""Chromium and Firefox behind one small interface. Both speak WebDriver BiDi, for which Firefox needs no driver."""

import base64
import json
import os
import re
import shutil
import subprocess
import tempfile
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path

import websocket
from chores import wait_until
from selenium import webdriver

PROGRAMS = {"chromium": "chromedriver", "firefox": "firefox-esr"}
CHROMIUM_FLAGS = [
    "--headless",
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--host-resolver-rules=MAP * ~NOTFOUND",
]
# Remote control turns off updates, telemetry and the like by itself. No name resolves, whatever is left.
FIREFOX_PREFERENCES = {
    "network.dns.disabled": True,
    "network.proxy.type": 0,
    "network.captive-portal-service.enabled": False,
    "network.connectivity-service.enabled": False,
    "services.settings.server": "data:,",
    "dom.ipc.processPrelaunch.enabled": False,
    "browser.download.folderList": 2,
    "browser.download.alwaysOpenPanel": False,
}
HELPERS = """
const all = selector => [...document.querySelectorAll(selector)];
const frame = () => new Promise(resolve => requestAnimationFrame(() => setTimeout(resolve)));
await ready;
await updated;
"""


def is_installed(name):
    return bool(shutil.which(PROGRAMS[name]))


def wait_for(condition, seconds=30):
    return wait_until(condition, seconds)


@contextmanager
def launch(name):
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(ignore_cleanup_errors=True)))
        (downloads := folder / "downloads").mkdir()
        address = stack.enter_context({"chromium": _chromium, "firefox": _firefox}[name](folder, downloads))
        connection = websocket.create_connection(address, 60, suppress_origin=True, http_no_proxy=["*"])
        yield Browser(name, stack.enter_context(closing(connection)), downloads)


@contextmanager
def _chromium(folder, downloads):
    options = webdriver.ChromeOptions()
    options.enable_bidi = True
    options.add_experimental_option("prefs", {"download.default_directory": str(downloads)})
    for flag in CHROMIUM_FLAGS + ["--no-sandbox"] * (os.geteuid() == 0):
        options.add_argument(flag)
    with webdriver.Chrome(options, webdriver.ChromeService(shutil.which("chromedriver"))) as driver:
        yield driver.capabilities["webSocketUrl"]


@contextmanager
def _firefox(folder, downloads):
    preferences = FIREFOX_PREFERENCES | {"browser.download.dir": str(downloads)}
    lines = [f"user_pref({json.dumps(key)}, {json.dumps(value)});\n" for key, value in preferences.items()]
    (folder / "user.js").write_text("".join(lines))
    command = ["firefox-esr", "--headless", "--no-remote", "--profile", folder, "--remote-debugging-port", "0"]
    environment = os.environ | {"HOME": str(folder), "MOZ_REMOTE_SETTINGS_DEVTOOLS": "1"}
    log = folder / "output.log"
    with log.open("w") as output, subprocess.Popen(command, stdout=output, stderr=output, env=environment) as process:
        try:
            yield wait_for(lambda: re.search(r"listening on (ws://\S+)\n", log.read_text()), 60)[1] + "/session"
        finally:
            process.terminate()


class Browser:
    def __init__(self, name, connection, downloads):
        self.name, self.connection, self.downloads = name, connection, downloads
        self.sent, self.events = 0, []
        if name == "firefox":
            self.send("session.new", capabilities={})
        self.context = self.send("browsingContext.create", type="tab")["context"]
        self.send("session.subscribe", events=["log.entryAdded", "network.beforeRequestSent"], contexts=[self.context])

    def send(self, method, **parameters):
        self.sent += 1
        self.connection.send(json.dumps({"id": self.sent, "method": method, "params": parameters}))
        while (message := json.loads(self.connection.recv())).get("id") != self.sent:
            self.events.append(message)
        if message["type"] == "error":
            raise RuntimeError(f"{method}: {message['message']}")
        return message["result"]

    def in_tab(self, method, **parameters):
        return self.send(method, context=self.context, **parameters)

    def open(self, page, choices="", width=1280, height=900):
        """Afresh, even if it is open already. Returns the milliseconds until it could be used."""
        self.in_tab("browsingContext.setViewport", viewport={"width": width, "height": height})
        address = f"{Path(page).absolute().as_uri()}?{self.sent}#{choices}"  # a new query forces a new load
        with self.loading():
            self.in_tab("browsingContext.navigate", url=address, wait="complete")
        return self.run("return await ready")

    @contextmanager
    def loading(self):
        """Ends once a new document has loaded. After a download, Firefox's own waiting can end too soon."""
        self.evaluate("window.isOld = true")
        yield

        def is_loaded():
            with suppress(RuntimeError):  # the old document is just going
                return self.evaluate("!window.isOld && document.readyState === 'complete'")

        wait_for(is_loaded)

    def evaluate(self, expression):
        reply = self.send("script.evaluate", expression=expression, target={"context": self.context}, awaitPromise=True)
        if reply["type"] == "exception":
            raise RuntimeError(reply["exceptionDetails"]["text"])
        return reply["result"]["value"]

    def run(self, body, *arguments):
        """The body of an async function of `args`, once the page shows the last choice."""
        result = f"(async args => {{ {HELPERS} {body} }})({json.dumps(arguments)})"
        return json.loads(self.evaluate(f"{result}.then(value => JSON.stringify(value ?? null))"))

    def texts(self, selector):
        """Of the elements that are shown."""
        return self.run("return all(args[0]).filter(n => n.checkVisibility()).map(n => n.innerText.trim())", selector)

    def text(self, selector):
        return self.texts(selector)[0]

    def boxes(self, selector):
        return self.run("return all(args[0]).map(node => node.getBoundingClientRect())", selector)

    def reach(self, selector, text=None):
        """Scroll to the first such element, and return its box."""
        return self.run(
            """const node = all(args[0]).find(node => args[1] === null || node.textContent.trim() === args[1]);
            const { top, bottom } = node.getBoundingClientRect();
            node.scrollIntoView({ block: top < 50 || bottom > innerHeight ? "center" : "nearest", inline: "nearest" });
            await frame();
            await frame();
            return node.getBoundingClientRect();""",
            selector,
            text,
        )

    def point(self, *steps, kind="mouse"):
        """Each step is "pointerDown", "pointerUp", or a place to move to."""
        actions = [
            {"type": step, "button": 0}
            if isinstance(step, str)
            else {"type": "pointerMove", "x": round(step[0]), "y": round(step[1]), "duration": 0}
            for step in steps
        ]
        source = {"type": "pointer", "id": kind, "parameters": {"pointerType": kind}, "actions": actions}
        self.in_tab("input.performActions", actions=[source])

    def click(self, selector, text=None):
        box = self.reach(selector, text)
        self.point((box["x"] + box["width"] / 2, box["y"] + box["height"] / 2), "pointerDown", "pointerUp")

    def type(self, selector, text):
        self.click(selector)
        actions = [{"type": motion, "value": key} for key in text for motion in ("keyDown", "keyUp")]
        self.in_tab("input.performActions", actions=[{"type": "key", "id": "keys", "actions": actions}])

    def download(self, selector, text, suffix):
        """The content of the file that a button saves."""
        self.click(selector, text)
        path = wait_for(lambda: next((f for f in self.downloads.glob(f"*{suffix}") if f.stat().st_size), None))
        content = path.read_bytes()
        path.unlink()
        return content

    def screenshot(self, whole=False):
        reply = self.in_tab("browsingContext.captureScreenshot", origin="document" if whole else "viewport")
        return base64.b64decode(reply["data"])

    def pdf(self):
        return base64.b64decode(self.in_tab("browsingContext.print", shrinkToFit=False)["data"])

    def complaints(self):
        """What pages have logged, and what they requested besides themselves, since this was last asked."""
        self.send("session.status")
        events, self.events = [event["params"] for event in self.events], []
        requests = [event["request"]["url"] for event in events if "request" in event and not event["navigation"]]
        logged = [event["text"] for event in events if "level" in event]
        return logged + [url for url in requests if not url.startswith(("data:", "blob:"))]
