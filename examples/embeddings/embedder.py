"""The model. Each replica of the actor loads it once, and then embeds batch after batch."""

from typing import Annotated

import numpy as np
import torch
from transformers import AutoModel, AutoTokenizer

import callsign

MODEL = "sentence-transformers/all-MiniLM-L6-v2"
# The model was made for texts of up to this length.
MAX_TOKENS = 256


@callsign.actor(restarts=1)
class Embedder:
    def __init__(self, model: str = MODEL) -> None:
        self.tokenizer = AutoTokenizer.from_pretrained(model)
        self.network = AutoModel.from_pretrained(model)

    @torch.no_grad()
    def embed(self, texts: list[str]) -> Annotated[np.ndarray, "f32[n,d]"]:
        """Returns a unit vector for each text: the direction of the mean of its tokens' vectors."""
        tokens = self.tokenizer(
            texts, padding=True, truncation=True, max_length=MAX_TOKENS, return_tensors="pt"
        )
        vectors = self.network(**tokens).last_hidden_state
        sums = (vectors * tokens["attention_mask"].unsqueeze(-1)).sum(1)
        return torch.nn.functional.normalize(sums).numpy()
