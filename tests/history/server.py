"""Runs beside one release of ONNX Runtime, with none of our code, and says what it does with models.

A request is a library's path, or None, and a list of models. The answer for each model is its outputs' types,
or "refused: " and a message, or "crashed".
"""

import os
import pickle
import signal
import sys

import onnxruntime


def load(library, model):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    try:
        if library:
            options.register_custom_ops_library(library)
        session = onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])
        return [output.type for output in session.get_outputs()]
    except Exception as error:
        return f"refused: {error}"


def load_in_child(library, models):
    """The answers up to the first crash."""
    ours, theirs = os.pipe()
    if os.fork() == 0:
        for model in models:
            signal.alarm(60 if library else 5)  # Old releases hang on some of ORT's own test models.
            os.write(theirs, pickle.dumps(load(library, model)))
        os._exit(0)
    os.close(theirs)
    answers = []
    with os.fdopen(ours, "rb") as stream:
        while stream.peek(1):
            answers.append(pickle.load(stream))
    os.wait()
    return answers


def answer(library, models):
    answers = []
    while len(answers) < len(models):
        found = load_in_child(library, models[len(answers) :])
        answers += found or ["crashed"]  # Only a crash in a new process is the model's own.
    return answers


def serve():
    replies = os.fdopen(os.dup(1), "wb")
    for descriptor in (1, 2):
        os.dup2(os.open(os.devnull, os.O_WRONLY), descriptor)
    first, requests = pickle.load(sys.stdin.buffer)
    onnxruntime.InferenceSession(
        first, providers=["CPUExecutionProvider"]
    )  # ORT's set-up, once for all forks
    pickle.dump((onnxruntime.__version__, [answer(*request) for request in requests]), replies)
    replies.flush()


if __name__ == "__main__":
    serve()
