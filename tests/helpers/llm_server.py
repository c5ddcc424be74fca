"""A loopback mock of an OpenAI-compatible server, for the synthetic corpus and its labels."""

import json
import time
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Lock, Thread

from support import TOPICS

# A fit sends no request for the descriptions of these labels, so each request classifies a text.
DESCRIBED_LABELS = [{"name": name, "description": f"It is about {name}."} for name in TOPICS]


def get_topic(text):
    """Return the topic that shares the most words with `text`."""
    return max(TOPICS, key=lambda name: sum(word in text.split() for word in TOPICS[name].split()))


def build_completion(content, finish_reason="stop"):
    choice = {"index": 0, "message": {"content": content}, "finish_reason": finish_reason}
    return 200, {"choices": [choice], "usage": {"prompt_tokens": 50, "completion_tokens": 5}}


def build_error(status, message, **fields):
    return status, {"error": {"message": message, **fields}}


def get_request_text(request):
    """Return the text that a chat `request` asks to classify."""
    return json.loads(request["messages"][-1]["content"])["text"]


def is_description_request(request):
    return request["messages"][0]["role"] == "user"


def get_prompt_records(prompt):
    """Return the label records that a description `prompt` lists."""
    return json.JSONDecoder().raw_decode(prompt.partition("The labels:\n")[2])[0]


def describe_records(records):
    """Return `records` with a description and prototypes that consist of each topic's words."""
    return [
        {
            "description": f"It is about {record['name']}.",
            "prototypes": [TOPICS.get(record["name"], "It costs $5.")],
        }
        | record
        for record in records
    ]


def reply_correctly(request, number):
    if is_description_request(request):
        records = get_prompt_records(request["messages"][0]["content"])
        return build_completion(json.dumps(describe_records(records)))
    return build_completion(json.dumps({"label": get_topic(get_request_text(request))}))


class ChatRequestHandler(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        with self.server.lock:
            self.server.requests.append(request | {"key": self.headers["Authorization"]})
            self.server.paths.append(self.path)
            self.server.request_headers.append(self.headers)
            number = len(self.server.requests)
        status, body = self.server.reply(request, number)
        data = (body if isinstance(body, str) else json.dumps(body)).encode()
        self.send_response(status)
        self.send_header(
            "Content-Type", "text/html" if isinstance(body, str) else "application/json"
        )
        self.send_header("Content-Length", str(len(data)))
        for name, value in self.server.response_headers.items():
            self.send_header(name, value)
        self.end_headers()
        chunk_size = 1 if self.server.byte_interval else len(data)
        with suppress(ConnectionError):
            for start in range(0, len(data), chunk_size or 1):
                self.wfile.write(data[start : start + chunk_size])
                time.sleep(self.server.byte_interval)

    def log_message(self, *_):
        pass


@contextmanager
def run_llm_server():
    """Run a server. Its `reply` maps a request and its 1-based number to a status and a body."""
    with ThreadingHTTPServer(("127.0.0.1", 0), ChatRequestHandler) as server:
        server.reply = reply_correctly
        server.lock = Lock()
        server.requests = []
        server.paths = []
        server.request_headers = []
        server.byte_interval = 0
        server.response_headers = {"Retry-After-Ms": "1", "Location": "/elsewhere"}
        server.url = f"http://127.0.0.1:{server.server_port}/secret-path/v1"
        Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()
