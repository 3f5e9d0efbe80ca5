"""Hybrid search in LlamaIndex and in Haystack, for indexing.py. It runs in an environment that has them.

Each gets the same encoder, chunks of about the same size with their titles, stemmed BM25 where it has that, and its
own equal-weight fusion. Loading the model is not timed.
"""

import json
import os
import sys
import time

os.environ["HAYSTACK_TELEMETRY_ENABLED"] = "False"

ENCODER, TOKENS, DEPTH = "sentence-transformers/all-MiniLM-L6-v2", 224, 100


def llamaindex():
    import faiss
    from llama_index.core import Document, Settings, StorageContext, VectorStoreIndex
    from llama_index.core.llms import MockLLM
    from llama_index.core.node_parser import SentenceSplitter
    from llama_index.core.retrievers import QueryFusionRetriever
    from llama_index.embeddings.huggingface import HuggingFaceEmbedding
    from llama_index.retrievers.bm25 import BM25Retriever
    from llama_index.vector_stores.faiss import FaissVectorStore

    Settings.embed_model, Settings.llm = HuggingFaceEmbedding(ENCODER, embed_batch_size=32), MockLLM()

    def build(rows):
        documents = [Document(id_=row["_id"], text=row["text"], metadata={"title": row["title"]}) for row in rows]
        nodes = SentenceSplitter(chunk_size=TOKENS + 24, chunk_overlap=0).get_nodes_from_documents(documents)
        storage = StorageContext.from_defaults(vector_store=FaissVectorStore(faiss.IndexFlatIP(384)))
        dense = VectorStoreIndex(nodes, storage_context=storage).as_retriever(similarity_top_k=DEPTH)
        both = [dense, BM25Retriever.from_defaults(nodes=nodes, similarity_top_k=DEPTH)]
        fused = QueryFusionRetriever(both, mode="relative_score", num_queries=1, use_async=False, similarity_top_k=30)
        return lambda query: [each.node.ref_doc_id for each in fused.retrieve(query)]

    return build


def haystack():
    from haystack import Document
    from haystack.components.joiners import DocumentJoiner
    from haystack.components.preprocessors import DocumentSplitter
    from haystack.components.retrievers.in_memory import InMemoryBM25Retriever, InMemoryEmbeddingRetriever
    from haystack.document_stores.in_memory import InMemoryDocumentStore
    from haystack.document_stores.types import DuplicatePolicy
    from haystack_integrations.components.embedders import sentence_transformers as embedders

    for_documents = embedders.SentenceTransformersDocumentEmbedder(
        model=ENCODER, meta_fields_to_embed=["title"], progress_bar=False
    )
    for_queries = embedders.SentenceTransformersTextEmbedder(model=ENCODER, progress_bar=False)
    for_documents.warm_up(), for_queries.warm_up()

    def build(rows):
        documents = [Document(content=row["text"], meta={"title": row["title"], "doc": row["_id"]}) for row in rows]
        chunks = DocumentSplitter(split_by="word", split_length=170).run(documents=documents)["documents"]
        store = InMemoryDocumentStore()
        store.write_documents(for_documents.run(documents=chunks)["documents"], DuplicatePolicy.SKIP)
        lexical, dense = (
            InMemoryBM25Retriever(document_store=store, top_k=DEPTH),
            InMemoryEmbeddingRetriever(document_store=store, top_k=DEPTH),
        )
        joiner = DocumentJoiner(join_mode="distribution_based_rank_fusion", top_k=30)

        def search(query):
            found = [lexical.run(query=query), dense.run(query_embedding=for_queries.run(text=query)["embedding"])]
            return [
                each.meta["doc"] for each in joiner.run(documents=[each["documents"] for each in found])["documents"]
            ]

        return search

    return build


if __name__ == "__main__":
    job, build = json.load(sys.stdin), {"llamaindex": llamaindex, "haystack": haystack}[sys.argv[1]]()
    clock = time.perf_counter()
    search = build(job["documents"])
    indexing, rankings, seconds = time.perf_counter() - clock, [], []
    for query in job["queries"]:
        clock = time.perf_counter()
        rankings.append(search(query))
        seconds.append(time.perf_counter() - clock)
    print(json.dumps({"indexing": indexing, "rankings": rankings, "seconds": seconds}))
