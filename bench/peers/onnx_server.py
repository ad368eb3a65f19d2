"""onnx_server.py MODEL.onnx: ONNX Runtime behind aiohttp, with a process for each core.

It takes and gives the JSON that `holdfast serve` does, for a model that classifies "image".
"""

import asyncio
import itertools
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


def serve(model: str, channel: socket.socket) -> None:
    """Answers on the connections that come through `channel`."""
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

    async def take_connections() -> None:
        runner = web.AppRunner(application, access_log=None)
        await runner.setup()
        loop = asyncio.get_running_loop()
        while True:
            _, (descriptor,), _, _ = await asyncio.to_thread(socket.recv_fds, channel, 1, 1)
            await loop.connect_accepted_socket(runner.server, socket.socket(fileno=descriptor))

    uvloop.run(take_connections())


def main() -> None:
    channels = []
    for _ in os.sched_getaffinity(0):
        ours, theirs = socket.socketpair()
        multiprocessing.Process(target=serve, args=(sys.argv[1], theirs), daemon=True).start()
        channels.append(ours)
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    listener = socket.create_server(("127.0.0.1", 0))
    print(f"listening at http://127.0.0.1:{listener.getsockname()[1]}", flush=True)
    # SO_REUSEPORT would share a few connections unevenly, which lengthens the tail.
    for channel in itertools.cycle(channels):
        with listener.accept()[0] as connection:
            socket.send_fds(channel, [b"."], [connection.fileno()])


if __name__ == "__main__":
    main()
