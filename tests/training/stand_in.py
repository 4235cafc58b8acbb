"""Just enough of a Weights & Biases server, on loopback, to take a run and its history."""

import gzip
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class StandIn(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.runs, self.rows, self.is_down = set(), [], False
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def answer(self, request):
        for line in request.get("files", {}).get("wandb-history.jsonl", {}).get("content", ()):
            self.rows.append(json.loads(line))
        query, variables = request.get("query", ""), request.get("variables") or {}
        if "upsertBucket" in query:
            self.runs.add(variables["name"])
            project = {"id": "p", "name": "project", "entity": {"id": "e", "name": "me"}}
            bucket = {"id": "b", "name": variables["name"], "project": project}
            return {"data": {"upsertBucket": {"bucket": bucket, "inserted": True}}}
        if "createRunFiles" in query:
            return {"data": {"createRunFiles": {"runID": "b", "uploadHeaders": [], "files": []}}}
        if "serverInfo" in query and "viewer" not in query:
            return {"data": {"serverInfo": {"features": []}}}
        if "stopped" in query:
            return {"data": {"project": {"run": {"stopped": False}}}}
        if "viewer" in query:
            return {"data": {"viewer": {"id": "v", "entity": "me", "username": "me"}}}
        return {"data": {}}


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        if self.headers.get("Content-Encoding") == "gzip":
            body = gzip.decompress(body)
        is_json = body.startswith(b"{") and not self.server.is_down
        reply = json.dumps(self.server.answer(json.loads(body)) if is_json else {}).encode()
        self.send_response(503 if self.server.is_down else 200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(reply)))
        self.end_headers()
        self.wfile.write(reply)

    def log_message(self, *_):
        pass
