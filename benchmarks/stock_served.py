"""The rival for serving: stock DSPy modules as an MLflow model from code, at their quickest."""

import json
from pathlib import Path

import dspy
import mlflow
import numpy as np
import torch
from sentence_transformers import SentenceTransformer
from transformers import AutoModelForSeq2SeqLM, AutoTokenizer

from honed.models.engine import reply, turns

from stock import MAX_NEW_TOKENS, StockRag


class StockRouter(dspy.Module):
    def __init__(self, encoder, head):
        self.encoder, self.head = SentenceTransformer(encoder, device="cpu"), dict(np.load(head))

    def forward(self, text):
        scores = self.head["weights"] @ self.encoder.encode(text, show_progress_bar=False) + self.head["bias"]
        return dspy.Prediction(intent=str(self.head["labels"][scores.argmax()]))


class ReaderEngine:
    def __init__(self, name):
        self.tokenizer, self.model = AutoTokenizer.from_pretrained(name), AutoModelForSeq2SeqLM.from_pretrained(name)

    def complete(self, request):
        prompt = self.tokenizer(turns(request)[-1]["content"], return_tensors="pt")
        written = self.model.generate(**prompt, max_new_tokens=MAX_NEW_TOKENS, do_sample=False)[0]
        text = self.tokenizer.decode(written, skip_special_tokens=True)
        return reply(request, text, input_tokens=prompt["input_ids"].shape[1], output_tokens=len(written))


class PlainAdapter(dspy.Adapter):
    """flan-t5 can follow none of DSPy's own formats, and this prompt is shorter than any of them."""

    def __call__(self, lm, lm_kwargs, signature, demos, inputs):
        context = "\n".join(inputs["context"])
        return [{"answer": lm(f"Answer from the context.\nContext: {context}\nQuestion: {inputs['question']}")[0]}]


class Stock(mlflow.pyfunc.PythonModel):
    def load_context(self, context):
        given, self.lm = context.model_config, None
        if "head" in given:
            self.program = StockRouter(given["encoder"], given["head"])
        else:
            self.program = StockRag(json.loads(Path(given["passages"]).read_text()))
            self.lm = dspy.LM("stock", engine=ReaderEngine(given["reader"]), cache=False)

    def predict(self, context, model_input: list[str], params=None) -> list[str]:
        with dspy.context(lm=self.lm, adapter=PlainAdapter(), disable_history=True, trace=None), torch.no_grad():
            return [self.program(text).values()[0] for text in model_input]


mlflow.models.set_model(Stock())
