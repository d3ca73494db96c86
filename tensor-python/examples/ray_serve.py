"""Serves MiniLM's embeddings with Ray Serve. Requests that come together share a run of the model.

serve run ray_serve:app
curl localhost:8000 --json '{"text": "Knead the dough."}'
"""

import asyncio
from typing import Any

import pyarrow as pa
from ray import serve
from starlette.requests import Request
from starlette.responses import JSONResponse
from tensor_rs.ray import Predictor

BATCH_SIZE = 32


# A replica must be allowed more requests than a batch holds, so that the next fills while one runs.
@serve.deployment(ray_actor_options={"num_cpus": 1}, max_ongoing_requests=2 * BATCH_SIZE)
class Embeddings:
    def __init__(self) -> None:
        # One bad request must not fail those that share its batch.
        self.predictor = Predictor("hf:Xenova/all-MiniLM-L6-v2", text="text", batch_size=BATCH_SIZE, on_error="keep")

    @serve.batch(max_batch_size=BATCH_SIZE, batch_wait_timeout_s=0.005)
    async def embed(self, texts: list[str]) -> list[dict[str, Any]]:
        # On a thread of its own, the run leaves the replica free to take requests.
        scored = await asyncio.to_thread(self.predictor, pa.table({"text": texts}))
        return list(scored.to_pylist())

    async def __call__(self, request: Request) -> JSONResponse:
        try:
            text = (await request.json())["text"].encode().decode()
        except (ValueError, KeyError, TypeError, AttributeError):
            return JSONResponse({"error": 'send JSON of the form {"text": "..."}'}, 400)
        result: Any = await self.embed(text)  # type: ignore[arg-type]
        return JSONResponse(result, 400 if result["error"] else 200)


app = Embeddings.bind()  # type: ignore[attr-defined]
