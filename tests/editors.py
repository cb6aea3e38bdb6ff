"""A scripted client of the Debug Adapter Protocol, which speaks as VS Code does."""

import json
import re
import socket

from harness import WAIT_TIMEOUT

ADDRESS = r"debugger at 127\.0\.0\.1:(\d+)\s"


def port_of(run):
    run.read_until("for a debugger at")
    run.read_until("\n")
    return int(re.search(ADDRESS, run.so_far)[1])


class Editor:
    """One debugging session, from the editor's side."""

    def __init__(self, connection):
        self.socket = connection
        self._reader = connection.makefile("rb")
        self._sent = 0
        self._unread = []

    @classmethod
    def attach(cls, port, breakpoints=(), **arguments):
        editor = cls(socket.create_connection(("127.0.0.1", port), WAIT_TIMEOUT))
        editor.begin(
            "attach", {"connect": {"port": port}, "redirectOutput": True, **arguments}, breakpoints
        )
        return editor

    def begin(self, command, arguments, breakpoints):
        self.ask("initialize", adapterID="debugpy", linesStartAt1=True, pathFormat="path")
        start = self.send(command, **arguments)
        self.event("initialized")
        self.breakpoints = [self.set_breakpoint(path, line) for path, line in breakpoints]
        self.ask("setExceptionBreakpoints", filters=arguments.get("filters", []))
        self.ask("configurationDone")
        assert self._take(lambda m: m.get("request_seq") == start)["success"]

    def set_breakpoint(self, path, line):
        """Replace the file's breakpoints with one, and return its status."""
        body = self.ask("setBreakpoints", source={"path": str(path)}, breakpoints=[{"line": line}])
        return body["breakpoints"][0]

    def send(self, command, **arguments):
        self._sent += 1
        request = {"seq": self._sent, "type": "request", "command": command, "arguments": arguments}
        body = json.dumps(request).encode()
        self.socket.sendall(b"Content-Length: %d\r\n\r\n%s" % (len(body), body))
        return self._sent

    def _take(self, wanted):
        while not (found := next(filter(wanted, self._unread), None)):
            if not (header := self._reader.readline()):
                raise ConnectionResetError("the debugger has closed the connection")
            length = int(header.split(b":")[1])
            self._reader.readline()
            self._unread.append(json.loads(self._reader.read(length)))
        self._unread.remove(found)
        return found

    def ask(self, command, **arguments):
        number = self.send(command, **arguments)
        response = self._take(lambda message: message.get("request_seq") == number)
        assert response["success"], response
        return response.get("body")

    def event(self, *names):
        return self._take(lambda message: message.get("event") in names)

    def next_stop(self):
        """``None`` once the run is over."""
        event = self.event("stopped", "terminated")
        if event["event"] == "terminated":
            return None
        self.thread = event["body"]["threadId"]
        self.frames = self.ask("stackTrace", threadId=self.thread)["stackFrames"]
        return event["body"]

    def locals(self):
        scope = self.ask("scopes", frameId=self.frames[0]["id"])["scopes"][0]
        variables = self.ask("variables", variablesReference=scope["variablesReference"])
        return {variable["name"]: variable["value"] for variable in variables["variables"]}

    def evaluate(self, expression):
        frame = self.frames[0]["id"]
        return self.ask("evaluate", expression=expression, frameId=frame, context="repl")["result"]

    def go_on(self, how="continue"):
        self.ask(how, threadId=self.thread)

    def close(self):
        self._reader.close()
        self.socket.close()
