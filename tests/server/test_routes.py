import json
import os
import shutil
import socket
import subprocess
import sys

import pytest

from textnn.runtime.classifier import Prediction

pytest.importorskip("fastapi")

MARKUP = '<img src=x onerror="document.title=1">'


@pytest.fixture(scope="module")
def classifier(fit, topics, serving):
    model = fit("linear", rows=[(text, MARKUP if label == "tech" else label) for text, label in topics])
    with serving(model.path) as server:
        yield server


@pytest.fixture(scope="module")
def language_model(fit, serving):
    model = fit("kneser_ney")
    with serving(model.path) as server:
        yield server


def call(server, route, body=None):
    answer = server.call(route, body)
    return answer.status, answer.json


def test_predictions_are_those_of_the_command(classifier, cli):
    assert classifier.url.startswith("http://127.0.0.1:")
    texts = ["soup and cheese", "", "球 goal 🙂"]
    for options, flags in [
        ({}, []),
        ({"top_k": "all", "threshold": 0.4, "explain": True}, ["--top-k", "all", "--threshold", 0.4, "--explain"]),
    ]:
        printed = cli("predict", classifier.path, *texts, *flags, "--json").records
        assert call(classifier, "/predict", {"texts": texts, **options}) == (200, {"results": printed})
    assert call(classifier, "/predict", {"texts": []}) == (200, {"results": []})


def test_scores_and_samples_are_those_of_the_commands(language_model, cli):
    printed = cli("score", language_model.path, "the old cat", "zebra", "--json").records
    assert call(language_model, "/score", {"texts": ["the old cat", "zebra"]}) == (200, {"results": printed})
    printed = cli(
        "score", language_model.path, "a zebra", "--per-token", "--fluency", "--no-spelling", "--json"
    ).records
    body = {"texts": ["a zebra"], "per_token": True, "fluency": True, "spelling": False}
    assert call(language_model, "/score", body) == (200, {"results": printed})
    printed = cli("sample", language_model.path, "--prompt", "the", "-n", 3, "--seed", 1, "--json").records
    assert call(language_model, "/sample", {"prompt": "the", "n": 3, "seed": 1}) == (200, {"results": printed})
    words = call(language_model, "/next_words", {"prefix": "the old c", "complete": True})[1]["results"]
    assert [word["text"] for word in words] == ["cat", "chased"]


def test_requests_that_come_together_get_their_own_answers(classifier, topics):
    bodies = [{"texts": [text for text, _ in topics[n : n + n % 3]], "top_k": 1 + n % 2} for n in range(24)]
    callers = [classifier.connect() for _ in bodies]
    for caller, body in zip(callers, map(json.dumps, bodies), strict=True):
        caller.putrequest("POST", "/predict")
        caller.putheader("Content-Length", len(body))
        caller.endheaders(body[:-1].encode())
    for caller in callers:
        caller.send(b"}")
    assert [json.load(caller.getresponse()) for caller in callers] == [
        call(classifier, "/predict", b)[1] for b in bodies
    ]


def test_health_and_every_answer_name_the_model(classifier, language_model):
    manifest = json.loads((classifier.path / "model.json").read_bytes())
    assert classifier.call("/health").json == {
        "status": "ok",
        "task": "classify",
        "model": "<textnn classifier: linear, 3 labels>",
        "labels": manifest["heads"][0]["labels"],
        "columns": [],
        "fields": [],
        "id": manifest["checksum"],
        "trained": manifest["trained"],
    }
    assert language_model.call("/health").json["labels"] == []
    answers = [classifier.call(route) for route in ("/", "/health", "/metrics", "/nowhere")]
    answers += [classifier.call("/predict", body) for body in ({"texts": ["a"]}, {"texts": 1})]
    assert [answer.status for answer in answers] == [200, 200, 200, 404, 200, 422]
    assert {answer.model for answer in answers} == {manifest["checksum"]}


def test_openapi_describes_requests_and_answers(classifier, language_model):
    paths = language_model.call("/openapi.json").json["paths"]
    assert set(paths) == {"/score", "/sample", "/next_words", "/health", "/metrics"}
    document = classifier.call("/openapi.json").json
    route = document["paths"]["/predict"]["post"]
    assert route["requestBody"]["content"]["application/json"]["schema"]["properties"].keys() >= {"texts", "rows"}

    def fields(schema):
        return document["components"]["schemas"][schema["$ref"].rpartition("/")[2]]["properties"]

    answer, error = (fields(route["responses"][s]["content"]["application/json"]["schema"]) for s in ("200", "default"))
    assert set(fields(answer["results"]["items"])) == set(Prediction.__match_args__)
    assert set(error) == {"detail"}
    assert "X-Textnn-Model" in route["responses"]["200"]["headers"]


def test_answers_fit_their_description(fit, topics, language_model, client):
    from textnn.server import schemas

    rows = [
        {"text": text, "topic": label, "all": [label, "any"][: 1 + n % 2]} for n, (text, label) in enumerate(topics)
    ]
    heads = client(fit("linear", {"data.label": ["topic", "all"]}, rows).path)
    answer = heads.post("/predict", json={"texts": ["soup"], "top_k": 2, "threshold": 1, "explain": True})
    (prediction,) = schemas.Results[schemas.Prediction].model_validate_json(answer.text, strict=True).results
    assert (list(prediction.heads), prediction.explanation[0].text) == (["topic", "all"], "soup")

    for route, body, kind in [
        ("/score", {"texts": ["a cat"], "per_token": True, "fluency": True}, schemas.Score),
        ("/sample", {}, schemas.Sample),
        ("/next_words", {"prefix": "the", "top_k": 1}, schemas.NextWord),
    ]:
        text = language_model.call(route, body).text
        assert len(schemas.Results[kind].model_validate_json(text, strict=True).results) == 1


REFUSALS = {
    "not JSON": ("/predict", b"texts=a", 400, "Invalid JSON"),
    "not UTF-8": ("/predict", b'{"texts": ["\xff"]}', 400, "Invalid JSON"),
    "half a character": ("/predict", b'{"texts": ["\\ud83d"]}', 400, "Invalid JSON"),
    "deep": ("/predict", b'{"texts": ' + b"[" * 100_000, 400, "Invalid JSON"),
    "a list": ("/predict", b'["a"]', 422, "the body"),
    "one string": ("/predict", {"texts": "a"}, 422, "texts"),
    "a null": ("/predict", {"texts": ["a", None]}, 422, "texts[1]"),
    "a misspelt option": ("/predict", {"texts": [], "topk": 2}, 422, "topk"),
    "a bad option": ("/predict", {"texts": [], "top_k": 0}, 422, "top_k"),
    "too few tags": ("/predict", {"texts": ["a", "b"], "tags": ["x"]}, 422, "tags"),
    "many texts": ("/predict", {"texts": ["a"] * 1001}, 413, "1000"),
    "many bytes": ("/predict", {"texts": ["a" * 1_000_000]}, 413, "1,000,000 bytes"),
    "many chunks": ("/predict", [b" " * 100_000] * 11, 413, "1,000,000 bytes"),
    "much to explain": ("/predict", {"texts": ["a " * 50_000], "explain": True}, 413, "explain"),
    "another kind of model": ("/score", {"texts": ["a"]}, 404, "Use /predict"),
    "many tokens": ("/score", {"texts": ["a " * 60_000] * 2, "per_token": True}, 413, "per token"),
    "many samples": ("/sample", {"n": 10**9}, 413, "Lower n"),
    "a long prompt": ("/sample", {"prompt": "a " * 5000}, 413, "prompt"),
}


@pytest.mark.parametrize("case", REFUSALS)
def test_a_bad_request_is_told_why(classifier, language_model, case):
    route, body, status, mention = REFUSALS[case]
    model = language_model if route == "/sample" or case == "many tokens" else classifier
    given, answer = call(model, route, body)
    assert (given, mention in answer["detail"]) == (status, True), answer


def test_a_caller_that_leaves_does_no_harm(classifier):
    with socket.create_connection(("127.0.0.1", classifier.port)) as caller:
        caller.sendall(b"POST /predict HTTP/1.1\r\nHost: localhost\r\nContent-Length: 100\r\n\r\n{")
    assert call(classifier, "/predict", {"texts": ["soup"]})[0] == 200


def test_a_port_in_use_and_a_missing_extra_are_refused(classifier, cli):
    cli("serve", classifier.path, "--port", classifier.port).refused("can't listen", "--port")
    code = "import sys; sys.modules['prometheus_client'] = None; import textnn.__main__"
    ended = subprocess.run([sys.executable, "-c", code, "serve", classifier.path], capture_output=True, text=True)
    assert (ended.returncode, "needs the serve extra" in ended.stderr) == (2, True)


@pytest.fixture(scope="module")
def browser():
    playwright = pytest.importorskip("playwright.sync_api")
    path = shutil.which("chromium") or shutil.which("chromium-browser") or pytest.skip("needs Chromium on the PATH")
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=path, chromium_sandbox=os.name != "posix" or os.geteuid() != 0)


def test_the_page_shows_labels_and_words_and_keeps_markup_as_text(classifier, browser):
    page, requested = browser.new_page(), []
    page.on("request", lambda request: requested.append(request.url))
    page.goto(classifier.url)
    text = f"🙂 {MARKUP} laptop</p><script>document.title=2</script> soup server"
    page.fill("#text", text)
    assert page.text_content(".chosen .name") == MARKUP
    assert page.text_content(".words") == text
    assert page.locator("mark.for.strong").all_text_contents() == ["laptop", "server"]
    assert page.locator("mark.against.strong").all_text_contents() == ["soup"]
    assert (page.title(), page.locator("img").count()) == ("textnn", 0)
    assert all(url.startswith(classifier.url) for url in requested)
    page.fill("#text", "a " * 50_000)
    assert "shorter texts" in page.text_content("#error:not(:empty)")


def test_the_page_offers_next_words(language_model, browser):
    page = browser.new_page()
    page.goto(f"http://localhost:{language_model.port}/")
    page.fill("#text", "the old cat")
    page.click(".row:nth-child(2) button:text-is('chased')")
    assert page.input_value("#text") == "the old cat chased"


def test_the_limit_on_probabilities_counts_every_head(fit, topics, serving):
    rows = [{"text": text, "topic": label, "code": f"c{n % 210}"} for n, (text, label) in enumerate(topics * 4)]
    model = fit("naive_bayes", {"data.label": ["topic", "code"], "data.split.valid": 0}, rows)
    with serving(model.path) as server:
        assert call(server, "/predict", {"texts": ["a"] * 1000, "top_k": "all"})[0] == 413
