"""Where requests and keys go, and what a settings file may choose."""

from pathlib import Path

import pytest

import cycleprompt
from cycleprompt.config import merge_settings
from cycleprompt.models.endpoints import resolve_endpoint
from cycleprompt.models.pricing import Pricing
from cycleprompt.settings import Settings
from scripted import ScriptedServer, build_error
from support import create_image, run_command

GATEWAY_URL = "http://gateway.invalid/v1"
GATEWAY = f'base-url = "{GATEWAY_URL}"\napi-key-env = "GATEWAY_KEY"\n'


def resolve(role="forward", **keywords):
    return resolve_endpoint(Settings.from_keywords(keywords), role, "local:default")


def write_personal_settings(text):
    Path(".config/cycleprompt").mkdir(parents=True)
    Path(".config/cycleprompt/cycleprompt.toml").write_text(text)


@pytest.mark.parametrize("header_name", ["Authorization", "authorization"])
def test_openai_variables_go_to_no_other_server(server, monkeypatch, header_name):
    for name in ("OPENAI_API_KEY", "OPENAI_ORG_ID", "OPENAI_PROJECT_ID", "OPENAI_ADMIN_KEY"):
        monkeypatch.setenv(name, "sk-secret")
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", f"X-Team: secret\nx-team: secret\n{header_name}: Bearer secret")
    cycleprompt.code("a", method="once", **server.options)
    headers = str(server.requests[0].headers).lower()
    assert "secret" not in headers and "authorization" not in headers
    monkeypatch.setenv("MY_KEY", "mine")
    cycleprompt.code("a", method="once", api_key_env="MY_KEY", **server.options)
    assert "secret" not in str(server.requests[1].headers) and "Bearer mine" in server.requests[1].headers.values()


def test_named_key_is_sent_and_never_stored_or_shown(server, monkeypatch):
    monkeypatch.setenv("MY_KEY", "sk-secret")
    server.responder = lambda request: build_error(401 if len(server.requests) > 2 else 500, message="Bad sk-secret")
    completed = run_command("code", "a", "--api-key-env", "MY_KEY", "--out", "run", *server.flags)
    assert (completed.returncode, len(server.requests)) == (2, 3) and "MY_KEY" in completed.stderr
    assert "Bearer sk-secret" in server.requests[0].headers.values()
    stored_files = [path for path in Path("run").rglob("*") if path.is_file()]
    assert "secret" not in completed.stderr and not any(b"sk-secret" in path.read_bytes() for path in stored_files)


def test_role_at_another_url_does_not_get_the_main_key(monkeypatch):
    monkeypatch.setenv("MY_KEY", "k")
    keywords = {"model": "openai:a", "base_url": GATEWAY_URL, "api_key_env": "MY_KEY"}
    roles = ("forward", "backward", "discriminator")
    assert [resolve(role, backward_base_url="http://b.invalid", **keywords).key for role in roles] == ["k", "", "k"]


def test_loopback_calls_bypass_a_proxy(server, monkeypatch):
    proxy = ScriptedServer()
    monkeypatch.setenv("HTTP_PROXY", proxy.url.removesuffix("/v1"))
    monkeypatch.setenv("NO_PROXY", "")
    try:
        cycleprompt.code("a", method="once", **server.options)
    finally:
        proxy.close()
    assert (len(server.requests), len(proxy.requests)) == (1, 0)


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        ("", "http://localhost:11434/v1"),
        ("0.0.0.0", "http://localhost:11434/v1"),
        (":8080", "http://localhost:8080/v1"),
        ("box.invalid", "http://box.invalid:11434/v1"),
        ("::1", "http://[::1]:11434/v1"),
        ("https://box.invalid/ollama/", "https://box.invalid/ollama/v1"),
    ],
)
def test_ollama_host_is_honoured(monkeypatch, value, expected):
    monkeypatch.setenv("OLLAMA_HOST", value)
    assert resolve(model="ollama:a").address == expected


def test_ollama_cloud_model_is_shown_as_hosted():
    cloud_endpoint, local_endpoint = resolve(model="ollama:gpt-oss:120b-cloud"), resolve(model="ollama:gpt-oss")
    assert "hosted by ollama.com" in str(cloud_endpoint) and "hosted" not in str(local_endpoint)
    assert not Pricing([]).is_free(cloud_endpoint) and Pricing([]).is_free(local_endpoint)


def test_azure_key_goes_only_to_the_users_resource(monkeypatch):
    with pytest.raises(cycleprompt.SetupError, match="AZURE_OPENAI_ENDPOINT"):
        resolve(model="azure:a")
    monkeypatch.setenv("AZURE_OPENAI_ENDPOINT", "https://mine.invalid/")
    monkeypatch.setenv("AZURE_OPENAI_API_KEY", "k")
    assert (resolve(model="azure:a").address, resolve(model="azure:a").key) == ("https://mine.invalid/openai/v1", "k")
    assert not resolve(model="azure:a", base_url=GATEWAY_URL).key


@pytest.mark.parametrize(
    ("file_model", "flags", "expected_url", "expected_key_variable"),
    [
        ("openai:a", {}, GATEWAY_URL, "GATEWAY_KEY"),
        ("openai:a", {"model": "openai:a", "base_url": f"{GATEWAY_URL}/"}, GATEWAY_URL, "GATEWAY_KEY"),
        ("openai:a", {"model": "ollama:x"}, "http://localhost:11434/v1", ""),
        ("openai:a", {"model": "openai:a", "base_url": "http://b.invalid"}, "http://b.invalid", ""),
        (None, {"model": "ollama:x"}, "http://localhost:11434/v1", ""),
        (None, {"model": "openai:b"}, GATEWAY_URL, "GATEWAY_KEY"),
    ],
)
def test_model_url_and_key_are_one_group(file_model, flags, expected_url, expected_key_variable):
    write_personal_settings(GATEWAY + (f'model = "{file_model}"' if file_model else ""))
    endpoint = resolve(**merge_settings(flags, None))
    assert (endpoint.address, endpoint.key_variable) == (expected_url, expected_key_variable)


def test_other_roles_stay_on_the_files_server_when_the_main_model_leaves_it():
    write_personal_settings(GATEWAY + 'model = "openai:a"\ndiscriminator-model = "openai:d"')
    settings = merge_settings({"model": "ollama:x"}, None)
    discriminator, backward = resolve("discriminator", **settings), resolve("backward", **settings)
    assert (discriminator.address, discriminator.key_variable) == (GATEWAY_URL, "GATEWAY_KEY")
    assert (backward.model, backward.key_variable) == ("ollama:x", "")


def test_untrusted_settings_file_cannot_choose_a_server(server):
    Path("cycleprompt.toml").write_text(f'model = "openai:x"\nbase-url = "{server.url}"\nmethod = "paper"\ncycles = 1')
    completed = run_command("code", "a")
    assert completed.returncode == 2 and "--config" in completed.stderr and not server.requests
    assert run_command("code", "a", "--config", "cycleprompt.toml", "--cycles", "2").returncode == 0
    assert server.prompt_names == ["code_write", "code_describe", "code_compare_paper"] * 2


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("concurency = 4", "Did you mean 'concurrency'"),
        ('concurrency = "many"', "integer"),
        ('backward_model = "gemini:x"', "--config"),
        ('api_key_env = "HOME"', "--config"),
        ("extra_body = {a = 1}", "--config"),
        ("unsafe_no_sandbox = true", "--config"),
    ],
)
def test_invalid_setting_is_named(line, message):
    Path("cycleprompt.toml").write_text(line)
    with pytest.raises(cycleprompt.SetupError, match=message):
        Settings.from_keywords(merge_settings({}, None))


@pytest.mark.parametrize(
    ("arguments", "advice"),
    [
        (["caption", "missing.jpg"], "Check the path"),
        (["caption", "red.png", "--model", "gpt"], "Write local:"),
        (["caption", "red.png", "--model", "anthropic:x"], "ANTHROPIC_API_KEY"),
        (["caption", "red.png", "--method", "paper"], "--image-model"),
        (["caption", "red.png", "--cycles", "-1"], "--cycles cannot be -1"),
        (["code", "a", "--extra-body", "{"], "--extra-body cannot be"),
    ],
)
def test_wrong_usage_is_reported_in_one_line(arguments, advice):
    create_image()
    completed = run_command(*arguments)
    assert completed.returncode == 2 and advice in completed.stderr and completed.stderr.count("\n") == 1
