import pytest

from midrun.config import load_settings, parse_settings
from midrun.errors import UserError


def test_variables_override_the_file_and_paths_are_relative_to_it(tmp_path, monkeypatch):
    text = '[model]\nname = "file"\nvision = false\n[agents.default]\nknowledge = "faq"\ninstructions = """a\nb"""\n'
    (tmp_path / "midrun.toml").write_text(text, encoding="utf-8-sig", newline="\r\n")
    variables = {
        "MODEL__API_KEY": "123",
        "MODEL__NAME": "env",
        "TELEGRAM__ALLOW": "[1, 2]",
        "AGENTS__DEFAULT__MAX_STEPS": "3",
    }
    for name, value in variables.items():
        monkeypatch.setenv(f"MIDRUN_{name}", value)
    settings = load_settings(tmp_path / "midrun.toml")
    agent = settings.agents["default"]
    assert (settings.model.name, settings.model.vision, settings.telegram.allow) == ("env", False, ["1", "2"])
    assert (agent.knowledge, agent.max_steps, agent.instructions) == (tmp_path / "faq", 3, "a\nb")
    assert settings.data_dir == tmp_path / ".midrun"


@pytest.mark.parametrize(("value", "allowed"), [("*", ["*"]), ("42", ["42"]), ('["*"]', ["*"])])
def test_a_single_value_does_for_a_list(tmp_path, monkeypatch, value, allowed):
    monkeypatch.setenv("MIDRUN_TELEGRAM__ALLOW", value)
    assert parse_settings("", tmp_path / "midrun.toml").telegram.allow == allowed


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('[model]\napi_kye = "SECRET"', "model.api_kye: there is no such setting"),
        ('[model]\napi_key = "SECRET\\nline"', "model.api_key"),
        ('[model]\nname = "gpt"', "model.name needs"),
        ('[model]\nbase_url = "localhost:8080"', "model.base_url: must be a URL"),
        ('[agents.default]\nmax_steps = "many"', "agents.default.max_steps"),
        ('[agents.default]\nsession_key = "{{ chat.name }}"', "agents.default.session_key"),
        ('[agents.a]\nagents = ["b"]\n[agents.b]\nagents = ["a"]', "cycle: a -> b -> a"),
        ('[agents.a]\nagents = ["c"]', "no agent named 'c'"),
        ("[agents.a.mcp.shop]", "agents.a.mcp.shop: give either"),
        ('[telegram]\nallow = ["@someone"]', "telegram.allow.0: must be a numeric"),
        ('[notices.en]\nfailed = "Sorry, {name}"', "notices: en.failed"),
        ('database_url = "mysql://user:SECRET@host"', "database_url"),
        ('[speech]\nmodel = "smal"', "speech.model must be"),
        ('[speech]\nlanguage = "russian"', "speech.language: must be a code"),
        ('[agents.default]\nknowledge = ""', "agents.default.knowledge: must not be empty"),
        ("[model", "not valid TOML"),
    ],
)
def test_a_wrong_setting_names_its_key_and_never_its_value(tmp_path, text, cause):
    with pytest.raises(UserError, match=cause) as raised:
        parse_settings(text, tmp_path / "midrun.toml")
    assert "SECRET" not in str(raised.value)


@pytest.mark.parametrize(
    ("name", "cause"), [("MIDRUN_MODEL_NAME", "two underscores"), ("MIDRUN_MODEL__NAEM", "model.naem")]
)
def test_an_unknown_variable_is_an_error(tmp_path, monkeypatch, name, cause):
    monkeypatch.setenv(name, "x")
    with pytest.raises(UserError, match=cause):
        parse_settings("", tmp_path / "midrun.toml")


def test_a_key_does_not_follow_an_agent_to_another_server(tmp_path):
    text = """
        model = {name = "shared", api_key = "key"}
        agents.a.model.name = "bigger"
        agents.b.model.base_url = "http://127.0.0.1:1/v1"
    """
    settings = parse_settings(text, tmp_path / "midrun.toml")
    assert (settings.model_of("a").name, bool(settings.model_of("a").api_key)) == ("bigger", True)
    assert settings.model_of("b").api_key is None
