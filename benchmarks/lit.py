"""LitServe around Casewise's own Explainer: `python -m benchmarks.lit MODEL_FOLDER PORT`."""

import sys

import litserve
from fastapi import Response

from casewise import Explainer


class Api(litserve.LitAPI):
    def __init__(self, folder):
        super().__init__(api_path="/explain")
        self.folder = folder

    def setup(self, device):
        self.explainer = Explainer.load(self.folder)

    def predict(self, request):
        return self.explainer._encoded(request["input"], None)[0]  # the same quick path as Casewise's own server

    def encode_response(self, answer):
        return Response(answer, media_type="application/json")


if __name__ == "__main__":
    server = litserve.LitServer(Api(sys.argv[1]), accelerator="cpu")
    server.run(host="127.0.0.1", port=int(sys.argv[2]), generate_client_file=False, log_level="warning")
