"""student.py TOKEN USER CELL...: acts as a browser at a Hub, and prints each cell's output."""

import json
import sys
import time
import uuid

import requests
import websocket

HUB = "127.0.0.1:8000"
token, user, *cells = sys.argv[1:]
web = requests.Session()
web.headers["Authorization"] = f"token {token}"

web.post(f"http://{HUB}/hub/api/users/{user}/server").raise_for_status()
while not web.get(f"http://{HUB}/hub/api/users/{user}").json()["server"]:
    assert web.get(f"http://{HUB}/hub/api/users/{user}").json()["pending"], "the server failed"
    time.sleep(1)
kernels = f"{HUB}/user/{user}/api/kernels"
kernel = web.post(f"http://{kernels}", json={"name": "haloscope"}).json()["id"]
channels = websocket.create_connection(
    f"ws://{kernels}/{kernel}/channels", header=[f"Authorization: token {token}"], timeout=240
)


def execute(code: str) -> str:
    request, output = uuid.uuid4().hex, ""
    header = {"msg_id": request, "msg_type": "execute_request", "session": user, "version": "5.3"}
    parts = {"header": header, "parent_header": {}, "metadata": {}, "channel": "shell"}
    channels.send(json.dumps(parts | {"content": {"code": code, "silent": False}}))
    while True:
        message = json.loads(channels.recv())
        content = message["content"]
        if message["parent_header"].get("msg_id") == request:
            assert message["msg_type"] != "error", f"{code}: {content['evalue']}"
            output += content.get("text", "")
            if content.get("execution_state") == "idle":
                return output


print(json.dumps([execute(cell) for cell in cells]))
