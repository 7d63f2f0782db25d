"""A server on the loopback address that answers the real `kaggle` package as Kaggle would.

In its LOCALHOST mode the package asks for http://localhost, port 80. So the stand-in poses as the HTTP proxy, on a
free port. It never opens a connection, and a request for any other host fails the test.
Paths and field names are those in the source of `kagglesdk`. The wording of the errors is made up.
"""

import json
import os
import sys
import threading
from contextlib import contextmanager
from datetime import UTC, datetime
from http.server import BaseHTTPRequestHandler, HTTPServer

SLUG = "toy-cup"
HOST = "http://localhost/"
# As a fault: do the work, then drop the connection. Or drop it first. Or keep it open and say nothing.
HANG_UP_AFTER, HANG_UP, SILENCE = "hang up after", "hang up", "silence"


class StandIn(HTTPServer):
    """`grade(bytes)` gives a score, or the reason for a rejection. `faults` maps a call to a status or a hang-up."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Exchange)
        self.about = {"evaluationMetric": "Roc Auc Score", "maxDailySubmissions": 5}
        self.archive, self.grade = b"", lambda content: 0.75
        self.rows, self.received, self.calls, self.other_hosts = [], [], [], []
        self.faults, self.looks_until_scored, self.page_size = {}, 0, 200
        # For each call, how many more times it is answered with 429, and after how many seconds to ask again.
        self.busy, self.retry_after = {}, "0"
        self.live_tokens, self.released = [], threading.Event()
        self.thread = threading.Thread(target=self.serve_forever, args=(0.005,), daemon=True)

    def environment(self, home):
        address = f"http://127.0.0.1:{self.server_port}"
        variables = {f"{scheme}_proxy": address for scheme in ("http", "https", "all")} | {"no_proxy": ""}
        variables |= {name.upper(): value for name, value in variables.items()}
        variables |= {name: str(home) for name in ("HOME", "USERPROFILE", "KAGGLE_CONFIG_DIR")}
        return variables | {"KAGGLE_API_ENVIRONMENT": "LOCALHOST", "KAGGLE_USERNAME": "toy", "KAGGLE_KEY": "no-key"}

    def add(self, outcome, file="web.csv", message="", size=1, date=None):
        date = (date or datetime.now(UTC)).replace(tzinfo=None).isoformat(timespec="milliseconds")
        row = {"ref": 500 + len(self.rows), "fileName": file, "description": message, "totalBytes": size}
        if isinstance(outcome, str):
            row |= {"status": "ERROR", "errorDescription": outcome}
        else:
            row |= {"status": "COMPLETE", "publicScore": f"{outcome:.5f}"}
        self.rows.append(row | {"date": f"{date}Z"})
        return self.rows[-1]

    def GetCompetition(self, request):
        return 200, self.about

    def DownloadDataFiles(self, request):
        return 302, f"{HOST}storage/bundle.zip"

    def StartSubmissionUpload(self, request):
        self.file_name = request["fileName"]
        return 200, {"token": "blob", "createUrl": f"{HOST}storage/blob"}

    def CreateSubmission(self, request):
        if sum(row["status"] != "ERROR" for row in self.rows) >= self.about["maxDailySubmissions"]:
            return 400, {"error": {"code": 400, "message": "Submission not allowed."}}
        self.received.append(self.blob)
        row = self.add(self.grade(self.blob), self.file_name, request["submissionDescription"], len(self.blob))
        return 200, {"ref": row["ref"], "message": "Received."}

    def ListSubmissions(self, request):
        rows, page = self.rows[::-1], request["page"]
        if self.received and page == 1 and self.looks_until_scored:
            self.looks_until_scored -= 1
            rows[0] = rows[0] | {"status": "PENDING", "publicScore": ""}
        return 200, {"submissions": rows[(page - 1) * self.page_size : page * self.page_size]}

    def answer(self, call, body):
        if call == "bundle.zip":
            return 200, self.archive
        if call == "blob":
            self.blob = body
            return 200, b""
        request = json.loads(body)
        if call == "IntrospectToken":
            return 200, {"active": request["token"] in self.live_tokens, "username": "toy"}
        if request.get("competitionName") != SLUG or not hasattr(self, call):
            return 404, {"error": {"code": 404, "message": "No such thing."}}
        return getattr(self, call)(request)


class Exchange(BaseHTTPRequestHandler):
    def respond(self):
        server, body = self.server, self.rfile.read(int(self.headers["Content-Length"] or 0))
        if not self.path.startswith(HOST):
            server.other_hosts.append(self.path)
            self.send_error(502)
            return
        server.calls.append(call := self.path.rpartition("/")[2])
        fault = server.faults.get(call)
        if fault == SILENCE:
            server.released.wait()
        if fault in (HANG_UP, SILENCE):
            return
        if server.busy.get(call):
            server.busy[call] -= 1
            fault = 429
        if isinstance(fault, int):
            status, content = fault, {"error": {"code": fault, "message": "A planned fault."}}
        else:
            status, content = server.answer(call, body)
        if fault == HANG_UP_AFTER:
            return
        self.send_response(status)
        if status == 429:
            self.send_header("Retry-After", server.retry_after)
        if isinstance(content, str):
            self.send_header("Location", content)
            content = b""
        elif isinstance(content, dict):
            self.send_header("Content-Type", "application/json")
            content = json.dumps(content).encode()
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        self.wfile.write(content)

    do_POST = do_PUT = do_GET = do_CONNECT = respond

    def log_message(self, *arguments):
        pass


@contextmanager
def serving(monkeypatch, home):
    """The only place that lets `kaggle` be imported, and only once the environment points it here."""
    with StandIn() as server, monkeypatch.context() as patch:
        for name in [name for name in os.environ if name.startswith("KAGGLE_")]:
            patch.delenv(name)
        for name, value in server.environment(home).items():
            patch.setenv(name, value)
        patch.setattr(sys, "path", [place for place in sys.path if not place.endswith("no_kaggle")])
        patch.delitem(sys.modules, "kaggle")
        server.thread.start()
        try:
            yield server
        finally:
            server.released.set()
            server.shutdown()
    assert not server.other_hosts
