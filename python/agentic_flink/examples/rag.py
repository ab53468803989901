"""Answers with citations from a few passages, using real embeddings in a Flink job.

agentic doctor --fetch                                       # once: the libraries that run the model
python -m agentic_flink.examples.rag                         # no model server: the passages are the answer
python -m agentic_flink.examples.rag --model qwen2.5:3b      # a model served by Ollama writes the answer
"""

from __future__ import annotations

import argparse

from agentic_flink import channel, corpus, ingest, memory, retrieve
from agentic_flink.examples.answers import EMBEDDINGS, chat_model, run, show
from agentic_flink.live import LiveJob

DOCUMENTS = {
    "returns": "Unwanted goods may be sent back within thirty days for a full refund.",
    "shipping": "Parcels leave our warehouse overnight and usually arrive in two working days.",
    "warranty": "Faulty devices are repaired free of charge during their first two years.",
    "account": "A forgotten password can be reset from the sign-in page.",
}
QUESTIONS = ["How long does delivery take?", "My gadget broke. Will you fix it?"]


def main(args: argparse.Namespace) -> None:
    knowledge = corpus.single_operator("help", memory.flink_state_brute_force(384))
    documents = channel.static_seed({"source_id": name, "text": text} for name, text in DOCUMENTS.items())
    with LiveJob() as job:
        chunked = ingest.pipeline_from(documents.open(job.env)).chunk(ingest.recursive_chunker(500))
        chunked.embed(*EMBEDDINGS).into(knowledge)
        questions = retrieve.pipeline_from(channel.static_seed(args.questions or QUESTIONS).open(job.env))
        answers = job.collect(questions.embed(*EMBEDDINGS).search(knowledge, 2).answer(*chat_model(args)))
        job.start()
        for answer in answers:
            show(answer)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Answer questions about a shop, with citations.")
    parser.add_argument("questions", nargs="*", metavar="QUESTION")
    run(main, parser)
