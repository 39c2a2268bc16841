"""Starts the llama-server and the Ollama that scripts/setup-servers installed, on loopback."""

import os
import socket
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

from support import ROOT, wait_until

SERVERS_DIRECTORY = Path(os.environ.get("CYCLEPROMPT_SERVERS") or ROOT / "build/servers").absolute()
# Ollama cannot read the chat templates of these two models from their GGUF files.
OLLAMA_TEMPLATES = {
    "text": "<|im_start|>user\n{{ .Prompt }}<|im_end|>\n<|im_start|>assistant\n",
    "vision": "<|im_start|>User:{{ .Prompt }}<end_of_utterance>\nAssistant:",
}
OLLAMA_FILES = {"text": ["text.gguf"], "vision": ["vision.gguf", "projector.gguf"]}


def are_servers_installed():
    return (SERVERS_DIRECTORY / "converted").exists()


def find_free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


@contextmanager
def start_server(command, ready_message, environment):
    with tempfile.NamedTemporaryFile("w") as log:
        options = {"stdout": log, "stderr": log, "env": os.environ | environment, "cwd": SERVERS_DIRECTORY}
        with subprocess.Popen(list(map(str, command)), **options) as process:
            try:
                wait_until(lambda: process.poll() is not None or ready_message in Path(log.name).read_text(), 120)
                assert process.poll() is None, Path(log.name).read_text()
                yield
            finally:
                process.terminate()  # Ollama stops its runner processes on SIGTERM


@contextmanager
def start_llama_server(*arguments):
    """Yield the keywords that reach the server."""
    port = find_free_port()
    command = [SERVERS_DIRECTORY / "llama.cpp/bin/llama-server", "--offline", "--host", "127.0.0.1", "--port", port]
    with start_server([*command, *arguments], "listening on", {"OMP_WAIT_POLICY": "PASSIVE"}):
        yield {"model": "openai:default", "base_url": f"http://127.0.0.1:{port}/v1"}


@contextmanager
def start_ollama():
    """Yield the value of OLLAMA_HOST for a server that has the models `text` and `vision`."""
    program, host = SERVERS_DIRECTORY / "ollama/bin/ollama", f"127.0.0.1:{find_free_port()}"
    with tempfile.TemporaryDirectory() as home:
        environment = {"HOME": home, "OLLAMA_MODELS": f"{home}/models", "OLLAMA_HOST": host, "OLLAMA_NO_CLOUD": "1"}
        with start_server([program, "serve"], "Listening on", environment):

            def create_model(name):
                lines = [f"FROM {SERVERS_DIRECTORY / file_name}" for file_name in OLLAMA_FILES[name]]
                lines.append(f'TEMPLATE """{OLLAMA_TEMPLATES[name]}"""')
                # Ollama's threads spin while they wait for each other, which is very slow on a busy machine.
                lines += [f"PARAMETER {parameter}" for parameter in ("num_thread 1", "num_ctx 1024")]
                Path(home, "Modelfile").write_text("\n".join(lines))
                command = [program, "create", name, "--file", Path(home, "Modelfile")]
                subprocess.run(command, env=os.environ | environment, check=True, capture_output=True)

            create_model("text")
            create_model("vision")
            yield host
