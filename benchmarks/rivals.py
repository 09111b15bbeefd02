"""The plain stack, and an echo as the ceiling: `python -m benchmarks.rivals KIND ARGUMENT PORT`."""

import io
import sys

import numpy as np
import uvicorn
from fastapi import Body, FastAPI


def all_descriptors(smiles):
    from rdkit import Chem
    from rdkit.Chem import Descriptors, rdFingerprintGenerator

    molecule = Chem.MolFromSmiles(smiles)
    descriptors = np.nan_to_num(list(Descriptors.CalcMolDescriptors(molecule).values())).clip(-1e9, 1e9)
    counts = rdFingerprintGenerator.GetMorganGenerator(radius=2, includeChirality=True).GetCountFingerprintAsNumPy(
        molecule
    )
    return np.concatenate([descriptors, counts]).astype(np.float32)


def backbone_features(backbone, size, data):
    import torch
    from PIL import Image

    pixels = np.array(Image.open(io.BytesIO(data)).convert("RGB").resize((size, size)))
    with torch.inference_mode():
        return backbone(torch.from_numpy(pixels)[None])[0].numpy()


def plain(saved):
    """What a team would write: FastAPI, every descriptor or a full decode, eager torch, and FAISS."""
    import faiss
    import torch

    model = torch.load(saved, weights_only=False)
    index, gallery = faiss.IndexFlatL2(model["embeddings"].shape[1]), model["embeddings"][model["gallery"]]
    index.add(model["embeddings"])
    app = FastAPI()

    def answer(features):
        with torch.inference_mode():
            embedding = model["network"](torch.from_numpy(features)[None])[0].numpy()
        (squares,), (rows,) = index.search(embedding, model["k"])
        weights = np.exp(-squares / 0.2) / np.exp(-squares / 0.2).sum()
        cases, typical = model["cases"], np.linalg.norm(gallery - embedding, axis=1).argsort()[:6]
        return {
            "prediction": (weights @ model["labels"][rows]).tolist(),
            "explanation": (weights @ model["explanations"][rows]).tolist(),
            "neighbors": [
                cases[row] | {"distance": float(square**0.5), "weight": float(weight)}
                for row, square, weight in zip(rows, squares, weights, strict=True)
            ],
            "gallery": [cases[model["gallery"][place]] for place in typical],
        }

    if model["options"] is None:
        app.post("/explain")(lambda input=Body(embed=True): answer(all_descriptors(input)))  # noqa: B008
    else:
        from casewise_models.training.backbones import load_backbone

        backbone = load_backbone(model["options"])

        @app.post("/explain")
        def picture(data: bytes = Body(media_type="application/octet-stream")):
            return answer(backbone_features(backbone, model["options"]["size"], data))

    return app


def echo(_):
    app = FastAPI()

    @app.post("/explain")
    async def explain(body: dict):
        return body

    return app


if __name__ == "__main__":
    kind, argument, port = sys.argv[1:]
    app = {"plain": plain, "echo": echo}[kind](argument)
    app.get("/health")(lambda: "ok")
    uvicorn.run(app, host="127.0.0.1", port=int(port), log_level="warning")
