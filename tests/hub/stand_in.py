"""As much of the Hub as `huggingface_hub` needs to upload and download, on a loopback port."""

import base64
import hashlib
import json
import re
import uuid
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit

import yaml
from pathspec import GitIgnoreSpec

USER, TOKEN, READ_TOKEN = "your-name", "hf_may_write", "hf_may_only_read"

_REPO = r"(?P<name>[^/]+/[^/]+?)"
_API, _FILES = rf"/api/(?P<kind>model|dataset)s/{_REPO}", rf"(?:/(?P<kind>dataset)s)?/{_REPO}"
ROUTES = {
    "POST /api/repos/create": "create",
    "POST /api/validate-yaml": "validate",
    r"PUT /lfs/(?P<oid>\w+)": "store",
    f"GET {_API}(?:/revision/(?P<revision>[^/]+))?": "info",
    f"GET {_API}/auth-check/write": "may_write",
    f"GET {_API}/refs": "refs",
    f"GET {_API}/commits/(?P<revision>[^/]+)": "commits",
    f"GET {_API}/tree/(?P<revision>[^/]+)(?:/(?P<folder>.+))?": "tree",
    f"POST {_API}/preupload/main": "preupload",
    f"POST {_API}/commit/main": "commit",
    f"PUT {_API}/settings": "settings",
    rf"POST {_FILES}\.git/info/lfs/objects/batch": "batch",
    f"(?:GET|HEAD) {_FILES}/resolve/(?P<revision>[^/]+)/(?P<path>.+)": "download",
}
WRITING = {"create", "may_write", "preupload", "commit", "settings", "batch"}


class Refusal(Exception):
    """Like the Hub, it gives its cause in the body and in `X-Error-Message`."""

    def __init__(self, status, code="", error="Refused", headers=None, **reply):
        self.status, self.reply = status, {"error": error, **reply}
        self.headers = {"X-Error-Message": error, **({"X-Error-Code": code} if code else {}), **(headers or {})}


@dataclass
class Repo:
    private: bool
    history: dict = field(default_factory=dict)  # Each commit's files, oldest first.
    pull_requests: list = field(default_factory=list)  # The files that each would leave.

    def __post_init__(self):
        self.commit({})

    @property
    def files(self):
        return self.history[self.sha("main")]

    def sha(self, revision):
        if revision not in ("main", *self.history):
            raise Refusal(404, "RevisionNotFound")
        return list(self.history)[-1] if revision == "main" else revision

    def commit(self, files):
        sha = hashlib.sha1(repr([len(self.history), files]).encode()).hexdigest()
        self.history[sha] = files
        return sha


class Hub(ThreadingHTTPServer):
    """`before` maps a route's name to a function that runs first, and may wait or raise a `Refusal`."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.models, self.datasets, self.blobs, self.before, self.requests = {}, {}, {}, {}, []


class Handler(BaseHTTPRequestHandler):
    def respond(self):
        self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.sent_headers = {"X-Request-Id": f"Root=1-{uuid.uuid4().hex}"}
        self.server.requests.append(request := f"{self.command} {unquote(urlsplit(self.path).path)}")
        try:
            status, reply = 200, self.route(request)
        except Refusal as refusal:
            status, reply = refusal.status, refusal.reply
            self.sent_headers |= refusal.headers
        content = reply if isinstance(reply, bytes) else json.dumps(reply).encode()
        self.send_response(status)
        for name, value in {**self.sent_headers, "Content-Length": len(content)}.items():
            self.send_header(name, value)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(content)

    do_GET = do_HEAD = do_POST = do_PUT = respond

    def log_message(self, *arguments):
        pass

    def route(self, request):
        found = [(route, match) for pattern, route in ROUTES.items() if (match := re.fullmatch(pattern, request))]
        if not found:
            raise Refusal(404)
        route, arguments = found[0][0], {key: value for key, value in found[0][1].groupdict().items() if value}
        token = self.headers.get("Authorization", "").removeprefix("Bearer ")
        if route in WRITING and token not in (TOKEN, READ_TOKEN):
            raise Refusal(401, error="Invalid credentials in Authorization header")
        if route in WRITING and token == READ_TOKEN and not self.is_proposal(route):
            raise Refusal(403, error="You don't have the required permissions to complete this action")
        if "name" in arguments:
            self.name = arguments.pop("name")
            self.repo = self.repos(arguments.pop("kind", "model")).get(self.name)
            if not self.repo or (self.repo.private and token not in (TOKEN, READ_TOKEN)):
                raise Refusal(404 if token else 401, "RepoNotFound")
        self.server.before.get(route, lambda: None)()
        return getattr(self, route)(**arguments)

    def is_proposal(self, route):
        """Large files for a pull request are announced without a branch."""
        return "create_pr=1" in self.path or (route == "batch" and "ref" not in json.loads(self.body))

    def repos(self, kind):
        return self.server.datasets if kind == "dataset" else self.server.models

    def create(self):
        asked = json.loads(self.body)
        name, kind = f"{asked['organization'] or USER}/{asked['name']}", asked.get("type")
        url = f"{self.server.url}/{'datasets/' * (kind == 'dataset')}{name}"
        if name in self.repos(kind):
            raise Refusal(409, error="You already created this repo", url=url)
        self.repos(kind)[name] = Repo(private=asked.get("visibility") == "private")
        return {"url": url}

    def validate(self):
        metadata = yaml.safe_load(json.loads(self.body)["content"].split("---\n")[1])
        if not isinstance(metadata.get("license", ""), str | list):
            raise Refusal(400, errors=[{"message": '"license" must be a string'}])
        return {}

    def may_write(self):
        return {}

    def settings(self):
        self.repo.private = json.loads(self.body)["visibility"] == "private"
        return {}

    def info(self, revision="main"):
        sha = self.repo.sha(revision)
        siblings = [{"rfilename": path} for path in self.repo.history[sha]]
        return {"id": self.name, "sha": sha, "private": self.repo.private, "siblings": siblings}

    def refs(self):
        main = {"name": "main", "ref": "refs/heads/main", "targetCommit": self.repo.sha("main")}
        return {"branches": [main], "tags": [], "converts": [], "pullRequests": []}

    def commits(self, revision):
        about = {"authors": [], "date": "2020-01-01T00:00:00.000Z", "title": "", "message": ""}
        return [{"id": sha, **about} for sha in self.repo.history]

    def tree(self, revision, folder=""):
        files = self.repo.history[self.repo.sha(revision)]
        entries = [{"type": "directory", "path": path, "oid": ""} for path in {p.rpartition("/")[0] for p in files}]
        entries += [{"type": "file", "path": path, "size": len(b), "oid": digest(b)} for path, b in files.items()]
        inside = [entry for entry in entries if entry["path"] and entry["path"].startswith(folder and f"{folder}/")]
        if folder and not inside:
            raise Refusal(404, "EntryNotFound")
        is_recursive = "recursive=true" in self.path.lower()
        return [entry for entry in inside if is_recursive or entry["path"].rpartition("/")[0] == folder]

    def download(self, revision, path):
        sha = self.sent_headers["X-Repo-Commit"] = self.repo.sha(revision)
        if path not in self.repo.history[sha]:
            raise Refusal(404, "EntryNotFound")
        self.sent_headers["ETag"] = f'"{digest(self.repo.history[sha][path])}"'
        return self.repo.history[sha][path]

    def preupload(self):
        asked = json.loads(self.body)
        paths = [file["path"] for file in asked["files"]]
        rules = asked.get("gitIgnore") or self.repo.files.get(".gitignore", b"").decode()
        ignores = GitIgnoreSpec.from_lines(rules.splitlines()).match_file
        modes = {path: "lfs" if path.endswith((".safetensors", ".parquet")) else "regular" for path in paths}
        return {"files": [{"path": path, "uploadMode": modes[path], "shouldIgnore": ignores(path)} for path in paths]}

    def batch(self):
        blobs = json.loads(self.body)["objects"]
        actions = [{"upload": {"href": f"{self.server.url}/lfs/{blob['oid']}"}} for blob in blobs]
        return {"objects": [{**blob, "actions": action} for blob, action in zip(blobs, actions, strict=True)]}

    def store(self, oid):
        if hashlib.sha256(self.body).hexdigest() != oid:
            raise Refusal(400)
        self.server.blobs[oid] = self.body
        return {}

    def commit(self):
        files = dict(self.repo.files)
        for line in map(json.loads, self.body.splitlines()):
            match line:
                case {"key": "file", "value": {"path": path, "content": content}}:
                    files[path] = base64.b64decode(content)
                case {"key": "lfsFile", "value": {"path": path, "oid": oid}}:
                    files[path] = self.server.blobs[oid]
                case {"key": "deletedFile", "value": {"path": path}}:
                    del files[path]
        url, pull_request = f"{self.server.url}/{self.name}", {}
        if self.is_proposal("commit"):
            self.repo.pull_requests.append(files)
            sha = digest(repr(files).encode())
            pull_request = {"pullRequestUrl": f"{url}/discussions/{len(self.repo.pull_requests)}"}
        else:
            sha = self.repo.commit(files)
        return {"commitUrl": f"{url}/commit/{sha}", "commitOid": sha, **pull_request}


def digest(content):
    return hashlib.sha1(content).hexdigest()
