"""The UI in tmux, and the steps by which an admin gets from its first screen to a recovered resource."""

import re
import subprocess
import time

from stage import run

# A played Job never ends, and a RayJob needs a real Ray to go on.
ENDINGS = "Recovered.", "Settled.", "That is fixed. No fault found", "Fixed. Job render is not", "Fixed. RayJob nightly is not"


class Screen:
    """One run of the UI. `keys` is all that was pressed, and `left` each step that took another tool."""

    def __init__(self, lab, program, size, folder):
        self.lab, self.keys, self.left, self.shots = lab, [], [], []
        self.socket, self.script = str(folder / "tmux"), folder / "edit.sed"
        columns, rows = size.split("x")
        run("kubectl", "config", "set-context", "--current", "--namespace", lab.namespace)
        self.tmux("new-session", "-d", "-x", columns, "-y", rows, "-e", f"KUBE_EDITOR=sed -i -E -z -f {self.script}", program)

    def tmux(self, *words):
        return run("tmux", "-u", "-S", self.socket, *words)

    def close(self):
        subprocess.run(["tmux", "-S", self.socket, "kill-server"], capture_output=True, check=False)

    def wait(self, pattern, seconds=30):
        deadline = time.monotonic() + seconds
        while not (found := re.search(pattern, shown := self.tmux("capture-pane", "-p"))):
            if time.monotonic() > deadline:
                raise OSError(f"the screen does not show {pattern}:\n{shown}")
            time.sleep(0.2)
        self.shots.append(shown)
        return found

    def press(self, key):
        self.keys.append(key)
        self.tmux("send-keys", key)
        time.sleep(0.3)

    def type(self, text):
        self.keys.append(f"'{text}'")
        self.tmux("send-keys", "-l", text)
        self.press("Enter")

    def ask_for_fix(self):
        self.wait("F fix")
        self.press("F")

    def choose(self, way):
        """Presses F, and the digit of a way."""
        self.ask_for_fix()
        self.press(self.wait(rf"│ ?(\d) {way}")[1])

    def commit(self):
        needs_name = self.wait("y commit(, after typing)?")[1]
        self.press("y")
        if needs_name:
            self.type(self.wait(r"Type (\S+) and Enter")[1])
        self.wait(r"Written\.|Fixed|is fixed|Recovered|Written ")

    def fix(self):
        self.ask_for_fix()
        self.commit()

    def take(self, way):
        self.choose(way)
        self.commit()

    def set(self, field, value):
        self.choose(rf"Change \S*{field}")
        self.wait(r"as\s+YAML")
        self.press("C-u")
        self.type(value)
        self.commit()

    def edit(self, way, old, new):
        """The editor replaces a pattern, everywhere."""
        self.script.write_text(f"s#{old}#{new}#g")
        self.choose(way)
        self.keys.append("(editor)")
        self.commit()

    def leave(self, *command, text=None):
        self.left.append(" ".join(command))
        run(*command, text=text)

    def recovered(self, seconds):
        """After a step in another tool, only the verdict can tell."""
        return self.wait("|".join(map(re.escape, [*ENDINGS, *["No fault found", "Under way. Job render"] * bool(self.left)])), seconds)[0]
