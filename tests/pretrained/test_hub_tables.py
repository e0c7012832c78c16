import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
import torch
from huggingface_hub import constants
from safetensors.torch import save_file
from tokenizers import Tokenizer, models

from textnn import TextnnError
from textnn.pretrained.hub import read_table

NAME, TABLE = "model.embed_tokens.weight", torch.arange(6.0).view(3, 2)


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "model").mkdir()
    Tokenizer(models.WordLevel({"a": 0, "b": 1, "c": 2}, "a")).save(str(tmp_path / "model/tokenizer.json"))
    return tmp_path / "model"


@pytest.mark.parametrize("dtype", [torch.uint32, torch.uint8, torch.int8, torch.float8_e4m3fn], ids=str)
def test_a_quantised_table_is_refused(folder, dtype):
    save_file({NAME: TABLE.to(dtype)}, folder / "model.safetensors")
    with pytest.raises(TextnnError, match="is quantised"):
        read_table(str(folder))


def test_model2vecs_bytes_are_read(folder):
    save_file({"embeddings": TABLE.to(torch.int8)}, folder / "model.safetensors")
    assert read_table(str(folder)).table.tolist() == TABLE.tolist()


def test_only_the_shard_with_the_table_is_needed(folder):
    save_file({NAME: TABLE.bfloat16()}, folder / "two.safetensors")
    index = {"weight_map": {"lm_head.weight": "one.safetensors", NAME: "two.safetensors"}}
    (folder / "model.safetensors.index.json").write_text(json.dumps(index))
    assert read_table(str(folder)).table.tolist() == TABLE.tolist()


@pytest.fixture
def hub(folder, tmp_path, monkeypatch):
    """A hub on loopback. Its model `a/open` has only the revision v2, and `a/gated` is gated."""

    class Hub(BaseHTTPRequestHandler):
        def do_HEAD(self):
            _, _, model, _, revision, name = self.path.split("/", 5)
            failure = "GatedRepo" if model == "gated" else "RevisionNotFound" if revision != "v2" else ""
            data = b"" if failure else (folder / name).read_bytes()
            size = len(data)
            self.send_response({"GatedRepo": 403, "RevisionNotFound": 404, "": 200}[failure])
            headers = {"X-Error-Code": failure, "X-Repo-Commit": "1" * 40, "ETag": size, "Content-Length": size}
            for header in headers.items():
                self.send_header(*header)
            self.end_headers()
            self.wfile.write(data if self.command == "GET" else b"")

        do_GET = do_HEAD

    with HTTPServer(("127.0.0.1", 0), Hub) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        monkeypatch.setattr(constants, "ENDPOINT", f"http://127.0.0.1:{server.server_port}")
        template = constants.ENDPOINT + "/{repo_id}/resolve/{revision}/{filename}"
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_TELEMETRY", True)
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_IMPLICIT_TOKEN", True)
        yield
        server.shutdown()


def test_a_revision_is_fetched_and_a_gate_is_named(hub, folder):
    save_file({NAME: TABLE}, folder / "model.safetensors")
    assert read_table("hf:a/open@v2").table.tolist() == TABLE.tolist()
    with pytest.raises(TextnnError, match="has no revision v3"):
        read_table("hf:a/open@v3")
    with pytest.raises(TextnnError, match=r"is gated\. .*HF_TOKEN"):
        read_table("hf:a/gated")
