"""How miter reaches a store on loopback, and how tests do, with clients that share no code with it."""

import copy
import getpass
import http.client
import json
import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from urllib.parse import quote, urlsplit

import boto3
import botocore.config

ACCESS_KEY, SECRET_KEY, BUCKET = "test-access-id", "test/secret+value", "data"


class Store:
    """Names are relative to `root`. Either `conf` or, for S3, `env` sends miter to `port`."""

    root = ""

    def within(self, folder):
        inner = copy.copy(self)
        inner.root = f"{self.root}{folder}/"
        return inner

    def through(self, proxy):
        """Only miter's requests take the detour."""
        inner = copy.copy(self)
        inner.port = proxy.port
        return inner

    @property
    def conf(self):
        return [f"--conf={key}={value}" for key, value in self.settings.items()]

    @property
    def bare_env(self):
        """Without the keys, profiles and proxies of whoever runs the tests."""
        kept = {k: v for k, v in os.environ.items() if not k.upper().startswith("AWS_") and "proxy" not in k.lower()}
        return kept | {"AWS_CONFIG_FILE": os.devnull, "AWS_SHARED_CREDENTIALS_FILE": os.devnull, "TZ": "UTC"}

    def put_all(self, contents):
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(self.put, contents, contents.values()))

    def upload(self, local, name):
        """A local file, or all the files of a local folder."""
        local = Path(local)
        for path in sorted(local.rglob("*")) if local.is_dir() else [local]:
            if path.is_file():
                self.put(name if path == local else f"{name}/{path.relative_to(local)}", path.read_bytes())

    def download(self, name, local):
        for file in self.files(name):
            (local / file).parent.mkdir(parents=True, exist_ok=True)
            (local / file).write_bytes(self.get(f"{name}/{file}"))
        return local


class S3(Store):
    def __init__(self, port):
        self.port = port
        options = botocore.config.Config(
            s3={"addressing_style": "path"},
            proxies={},
            retries={"max_attempts": 4, "mode": "standard"},
            request_checksum_calculation="when_required",
            response_checksum_validation="when_required",
        )
        session = boto3.Session(ACCESS_KEY, SECRET_KEY, region_name="us-east-1")
        self.client = session.client("s3", endpoint_url=self.endpoint, config=options)

    @property
    def endpoint(self):
        return f"http://127.0.0.1:{self.port}"

    @property
    def settings(self):
        values = {"endpoint": self.endpoint, "access.key": ACCESS_KEY, "secret.key": SECRET_KEY}
        return {f"spark.hadoop.fs.s3a.{key}": value for key, value in values.items()}

    @property
    def bare_env(self):
        """It names the endpoint too, so that no mistake can send a request to AWS."""
        return super().bare_env | {"AWS_ENDPOINT_URL": self.endpoint, "AWS_EC2_METADATA_DISABLED": "true"}

    @property
    def env(self):
        keys = {"AWS_ACCESS_KEY_ID": ACCESS_KEY, "AWS_SECRET_ACCESS_KEY": SECRET_KEY}
        return self.bare_env | keys

    def url(self, name):
        return f"s3a://{BUCKET}/{self.root}{name}"

    def put(self, name, content):
        self.client.put_object(Bucket=BUCKET, Key=self.root + name, Body=content)

    def get(self, name):
        return self.client.get_object(Bucket=BUCKET, Key=self.root + name)["Body"].read()

    def files(self, folder):
        prefix = f"{self.root}{folder}/"
        pages = self.client.get_paginator("list_objects_v2").paginate(Bucket=BUCKET, Prefix=prefix)
        keys = [item["Key"] for page in pages for item in page.get("Contents", [])]
        return sorted(key.removeprefix(prefix) for key in keys if not key.endswith("/"))

    def delete(self, name):
        """A file or a folder."""
        for key in [*(f"{name}/{file}" for file in self.files(name))] or [name]:
            self.client.delete_object(Bucket=BUCKET, Key=self.root + key)


class Hdfs(Store):
    def __init__(self, port):
        self.port = self._own_port = port

    @property
    def settings(self):
        return {"spark.hadoop.dfs.namenode.http-address": f"127.0.0.1:{self.port}"}

    def url(self, name):
        return f"hdfs://127.0.0.1:8020/{self.root}{name}"

    def call(self, method, name, operation, body=None):
        path = f"/webhdfs/v1/{quote(self.root + name)}?op={operation}&user.name={getpass.getuser()}"
        status, location, content = self._send(self._own_port, method, path, None)
        if status == 307:
            target = urlsplit(location)
            status, _, content = self._send(target.port, method, f"{target.path}?{target.query}", body)
        assert status < 300 or status == 404, (status, content)
        return None if status == 404 else content

    @staticmethod
    def _send(port, method, path, body):
        connection = http.client.HTTPConnection("127.0.0.1", port)
        try:
            connection.request(method, path, body)
            response = connection.getresponse()
            return response.status, response.getheader("Location"), response.read()
        finally:
            connection.close()

    def put(self, name, content):
        """As Hadoop's own tools do, under a name that readers pass over until the file is whole."""
        self.call("PUT", f"{name}._COPYING_", "CREATE&overwrite=true", content)
        target = quote(f"/{self.root}{name}", safe="")
        self.call("PUT", f"{name}._COPYING_", f"RENAME&renameoptions=OVERWRITE&destination={target}")

    def get(self, name):
        return self.call("GET", name, "OPEN")

    def files(self, folder):
        listing = self.call("GET", folder, "LISTSTATUS")
        found = []
        for entry in json.loads(listing)["FileStatuses"]["FileStatus"] if listing else []:
            name = entry["pathSuffix"]
            found += [name] if entry["type"] == "FILE" else [f"{name}/{x}" for x in self.files(f"{folder}/{name}")]
        return sorted(found)

    def delete(self, name):
        self.call("DELETE", name, "DELETE&recursive=true")
