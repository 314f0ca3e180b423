"""The child process that serves the embedded model over the OpenAI protocol.

It reads its orders from stdin, which keeps the key out of its arguments, and ends when stdin
closes, so that it never outlives its parent.
"""

import json
import os
import sys
import threading

import xllamacpp

from nl2sql_catalog.system.background import give_way


def main() -> None:
    orders = json.loads(sys.stdin.readline())
    threading.Thread(target=_exit_with_parent).start()
    give_way()
    os.umask(0o077)
    parameters = xllamacpp.CommonParams()
    parameters.model.path = orders["weights"]
    parameters.hostnames = ["127.0.0.1"]
    parameters.port = orders["port"]
    parameters.api_keys = [orders["key"]]
    parameters.n_ctx = orders["context"]
    parameters.n_parallel = 1
    parameters.n_batch = 128  # A cancelled request is noticed between batches.
    parameters.cache_ram_mib = 1024
    parameters.slot_save_path = orders["prefixes"] + os.sep
    parameters.cpuparams.n_threads = parameters.cpuparams_batch.n_threads = orders["threads"]
    parameters.ui = parameters.endpoint_slots = parameters.warmup = False
    # Fitting the model to a GPU delays the start, and only the wheel for macOS uses one.
    parameters.fit_params = sys.platform == "darwin"
    parameters.verbosity = 1
    try:
        server = xllamacpp.Server(parameters)
    except Exception as error:
        print(error, file=sys.stderr, flush=True)
        os._exit(1)
    print("ready", flush=True)
    threading.Event().wait()
    del server


def _exit_with_parent() -> None:
    sys.stdin.read()
    os._exit(0)


if __name__ == "__main__":
    main()
