"""The rival: RAG as the stock libraries have it, with dspy.Predict, transformers in fp32 and sentence-transformers."""

import dspy
import faiss
import torch
from dspy import lm15
from sentence_transformers import SentenceTransformer
from transformers import AutoModelForCausalLM, AutoTokenizer

from honed.models.engine import reply, turns

# Enough for any right answer in any adapter's format. A higher cap only makes the rival slower.
MAX_NEW_TOKENS = 64


class TransformersEngine:
    def __init__(self, name, longest=MAX_NEW_TOKENS):
        self.longest = longest
        self.tokenizer = AutoTokenizer.from_pretrained(name)
        self.model = AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)
        self.calls = 0

    def complete(self, request: lm15.Request):
        self.calls += 1
        prompt = self.tokenizer.apply_chat_template(turns(request), add_generation_prompt=True, return_tensors="pt")
        read = prompt["input_ids"].shape[1]
        written = self.model.generate(**prompt, max_new_tokens=self.longest, do_sample=False)[0, read:]
        text = self.tokenizer.decode(written, skip_special_tokens=True)
        return reply(request, text, input_tokens=read, output_tokens=len(written))


class StockRag(dspy.Module):
    def __init__(self, passages):
        self.passages = passages
        self.encoder = SentenceTransformer("sentence-transformers/all-MiniLM-L6-v2", device="cpu")
        vectors = self.encoder.encode(passages, normalize_embeddings=True)
        self.index = faiss.IndexFlatIP(vectors.shape[1])
        self.index.add(vectors)
        self.answer = dspy.Predict("context: list[str], question: str -> answer: str")

    def forward(self, question):
        _, found = self.index.search(self.encoder.encode([question], normalize_embeddings=True), 3)
        return self.answer(context=[self.passages[i] for i in found[0]], question=question)
