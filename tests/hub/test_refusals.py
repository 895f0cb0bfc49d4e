"""What a user is told when the Hub says no."""

import shutil

import pytest

import hateful_memes
from hateful_memes import UserError
from tests.hub.stand_in import READ_TOKEN, Refusal, Repo

REPO = "your-name/memes"
RATE_LIMIT = {"RateLimit": '"api";r=0;t=55', "RateLimit-Policy": '"fixed window";"api";q=500;w=300'}


@pytest.fixture
def refuse(hub, monkeypatch):
    monkeypatch.setattr("time.sleep", lambda seconds: None)  # The client waits between its retries.

    def at(route, refusal, ending=""):
        def refuse():
            if hub.requests[-1].endswith(ending):
                raise refusal

        hub.before[route] = refuse

    return at


@pytest.mark.parametrize(
    ("route", "refusal", "cause"),
    [
        ("commit", Refusal(429, error="Too many commits", headers=RATE_LIMIT), "commits. Retry after 55 seconds"),
        ("commit", Refusal(400, error="Your push holds a secret"), "400 Bad Request. Your push holds a secret"),
        ("batch", Refusal(403, error="Private repository storage limit reached"), "storage limit reached"),
    ],
)
def test_a_refused_upload_gives_its_cause(route, refusal, cause, refuse, checkpoint, command):
    refuse(route, refusal)
    outcome = command("push", checkpoint("txtbert"), REPO)
    message = outcome.err.splitlines()[-1]
    assert outcome.status == 2
    assert cause in message
    assert "token" not in message
    assert "Request ID" not in message


def test_a_bad_field_of_the_card_is_named(checkpoint, hub, command, tmp_path):
    folder = shutil.copytree(checkpoint("txtbert"), tmp_path / "run")
    (folder / "README.md").write_text("---\nlicense: 2\n---\nMy own words.")
    assert '"license" must be a string' in command("push", folder, REPO).err


@pytest.mark.parametrize("file", ["config.json", "model.safetensors"])
def test_a_refused_download_gives_its_cause(file, refuse, checkpoint):
    hateful_memes.push(checkpoint("txtbert"), REPO)
    refuse("download", Refusal(429, error="Slow down"), file)
    with pytest.raises(UserError, match="429 Too Many Requests") as raised:
        hateful_memes.pipeline(REPO)
    assert "damaged" not in str(raised.value)


def test_a_reader_may_open_a_pull_request_under_the_same_rules(checkpoint, hub):
    repo = hub.models[REPO] = Repo(private=False)
    classify = hateful_memes.pipeline(checkpoint("txtrac"), precision="fp32")
    with pytest.raises(UserError, match="token was refused"):
        classify.push_to_hub(REPO, token=READ_TOKEN, include_data=True)
    with pytest.raises(UserError, match="is public"):
        classify.push_to_hub(REPO, token=READ_TOKEN, create_pr=True)
    assert classify.push_to_hub(REPO, token=READ_TOKEN, create_pr=True, include_data=True).pr_num == 1
    assert repo.files == {}
    assert "model.safetensors" in repo.pull_requests[0]
