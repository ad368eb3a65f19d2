"""onnx_server.py MODEL.onnx: ONNX Runtime behind aiohttp, with a process for each core.

It takes and gives the JSON that `holdfast serve` does, for a model that classifies "image".
"""

import multiprocessing
import os
import signal
import socket
import sys

import numpy as np
import onnxruntime
import orjson
import uvloop
from aiohttp import web


def serve(model: str, listener: socket.socket) -> None:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(model, options)
    shape = session.get_inputs()[0].shape[1:]
    names = [output.name for output in session.get_outputs()]

    async def predict(request: web.Request) -> web.Response:
        instances = orjson.loads(await request.read())["instances"]
        images = np.array([instance["image"] for instance in instances], np.float32)
        outputs = session.run(None, {"image": images.reshape(-1, *shape)})
        rows = zip(*(output.tolist() for output in outputs), strict=True)
        body = orjson.dumps({"predictions": [dict(zip(names, row, strict=True)) for row in rows]})
        return web.Response(body=body, content_type="application/json")

    application = web.Application()
    application.router.add_post("/v1/models/m:predict", predict)
    web.run_app(
        application, sock=listener, access_log=None, print=None, loop=uvloop.new_event_loop()
    )


def main() -> None:
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    port = 0
    for _ in os.sched_getaffinity(0):
        listener = socket.create_server(("127.0.0.1", port), reuse_port=True)
        port = listener.getsockname()[1]
        multiprocessing.Process(target=serve, args=(sys.argv[1], listener), daemon=True).start()
    print(f"listening at http://127.0.0.1:{port}", flush=True)
    signal.pause()


if __name__ == "__main__":
    main()
