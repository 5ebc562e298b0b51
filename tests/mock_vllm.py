"""Answers as `vllm serve` would, with a token every 20 ms. The variable MOCK holds changes to that, as JSON."""

import http.server
import json
import os
import sys
import time

MOCK = {"text": "a", "most": 1 << 30, "ending": "length", "counts": True, **json.loads(os.environ.get("MOCK", "{}"))}


def option(flag):
    return sys.argv[sys.argv.index(flag) + 1] if flag in sys.argv else None


class Handler(http.server.BaseHTTPRequestHandler):
    def is_allowed(self):
        key = option("--api-key") or os.environ.get("VLLM_API_KEY")
        is_allowed = not (key and self.path.startswith("/v1")) or self.headers["Authorization"] == f"Bearer {key}"
        self.send_response(200 if is_allowed else 401)
        self.end_headers()
        return is_allowed

    def do_GET(self):
        if self.is_allowed():
            self.wfile.write(json.dumps({"data": [{"id": sys.argv[2]}]}).encode())

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if not self.is_allowed():
            return
        count = min(request["max_tokens"], MOCK["most"])
        endings = [None] * (count - 1) + [MOCK["ending"]]
        events = [{"choices": [{"text": MOCK["text"], "finish_reason": ending}]} for ending in endings]
        usage = {"prompt_tokens": len(request["prompt"]), "completion_tokens": count}
        for event in events + [{"choices": [], "usage": usage}] * MOCK["counts"]:
            time.sleep(0.02)
            self.wfile.write(f"data: {json.dumps(event, ensure_ascii=False)}\n\n".encode())
        self.wfile.write(b"data: [DONE]\n\n")


http.server.ThreadingHTTPServer(("127.0.0.1", int(option("--port"))), Handler).serve_forever()
