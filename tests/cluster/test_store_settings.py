"""Where credentials and addresses come from, and that secrets stay hidden. Every address here is on loopback."""

import ssl
import subprocess

import pytest
from client import MITER, conf, error, finish, parquet, rows, start
from proxy import Fault, Proxy
from stores import ACCESS_KEY, SECRET_KEY

READ = "SELECT v FROM parquet.`$/t`"
ONE = [("1",)]
S3A = "--conf=spark.hadoop.fs.s3a."


@pytest.fixture
def bucket(mock):
    mock.put("t/a.parquet", parquet(v=[1]))
    return mock


def keyless(store, **more):
    return store.bare_env | {"AWS_ENDPOINT_URL_S3": store.endpoint} | more


def test_the_environment(bucket):
    bucket.server.session_token, bucket.server.region = "a/session+token==", "eu-west-3"
    assert "InvalidToken" in error(bucket, READ, env=bucket.env)
    with Proxy(bucket.port) as proxy:
        environment = bucket.through(proxy).env | {"AWS_SESSION_TOKEN": bucket.server.session_token}
        assert rows(bucket, READ, env=environment | {"AWS_REGION": "eu-west-3"}) == ONE
        direct = len(proxy.requests)
        assert rows(bucket, READ.replace("$/", "s3://data/"), env=environment) == ONE
        assert len(proxy.requests) == 2 * direct + 1  # One to learn the region.


def test_profiles(bucket, tmp_path):
    (tmp_path / ".aws").mkdir()
    keys = f"aws_access_key_id={ACCESS_KEY}\r\n# note\r\naws_secret_access_key = {SECRET_KEY} \r\n"
    wrong = "aws_access_key_id = other\naws_secret_access_key = wrong\n"
    (tmp_path / ".aws/credentials").write_text(f"[default]\n{wrong}[ work ]\r\n{keys}")
    (tmp_path / ".aws/config").write_text("[profile work]\nregion = eu-north-1\n[profile role]\nrole_arn = x\n")
    environment = {key: value for key, value in keyless(bucket, HOME=str(tmp_path)).items() if "_FILE" not in key}
    bucket.server.region = "eu-north-1"
    assert rows(bucket, READ, env=environment | {"AWS_PROFILE": "work"}) == ONE
    assert "InvalidAccessKeyId" in error(bucket, READ, env=environment)
    assert "`absent`" in error(bucket, READ, env=environment | {"AWS_PROFILE": "absent"})
    assert "`role_arn`" in error(bucket, READ, env=environment | {"AWS_PROFILE": "role"})


def test_settings_come_first_and_a_buckets_own_before_all(bucket):
    wrong = keyless(bucket, AWS_ACCESS_KEY_ID="other", AWS_SECRET_ACCESS_KEY="wrong")
    assert rows(bucket, READ, *bucket.conf, env=wrong) == ONE
    assert rows(bucket, READ, f"{S3A}secret.key=wrong", f"{S3A}bucket.data.secret.key={SECRET_KEY}") == ONE
    assert rows(bucket, READ, f"{S3A}endpoint=127.0.0.1:{bucket.port}", f"{S3A}connection.ssl.enabled=false") == ONE
    assert "no secret key" in error(bucket, READ, env=keyless(bucket, AWS_ACCESS_KEY_ID=ACCESS_KEY))
    assert "cannot have" in error(bucket, READ, f"{S3A}session.token=a\r\nx-more: b")


def test_without_credentials(bucket):
    assert "No credentials were found" in error(bucket, READ, env=keyless(bucket))
    bucket.server.is_public = True
    assert rows(bucket, READ, env=keyless(bucket)) == ONE
    assert "NoSuchBucket" in error(bucket, "SELECT * FROM csv.`s3a://absent/a.csv`")


def test_the_bucket_in_the_host_or_the_path(bucket):
    """The proxy is named as one, so the endpoint's name is never looked up."""
    with Proxy(bucket.port) as proxy:
        environment = bucket.env | {"http_proxy": f"http://127.0.0.1:{proxy.port}"}
        environment["AWS_ENDPOINT_URL"] = f"http://s3.localhost:{bucket.port}"
        for style, host in [("false", "data.s3.localhost"), ("true", "s3.localhost")]:
            assert rows(bucket, READ, f"{S3A}path.style.access={style}", env=environment) == ONE
            assert proxy.requests[-1].headers["host"] == f"{host}:{bucket.port}"


def test_https_checks_the_certificate(bucket, tmp_path):
    key, certificate = tmp_path / "key", tmp_path / "certificate.pem"
    command = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test -addext"
    subprocess.run([*command.split(), "subjectAltName=IP:127.0.0.1", "-keyout", key, "-out", certificate], check=True)
    subprocess.run(["openssl", "rehash", tmp_path], check=True)
    bucket.server.tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    bucket.server.tls.load_cert_chain(certificate, key)
    environment = {name: value for name, value in bucket.env.items() if not name.startswith("SSL_")}
    environment["AWS_ENDPOINT_URL"] = f"https://127.0.0.1:{bucket.port}"
    assert "certificate" in error(bucket, READ, env=environment)
    assert rows(bucket, READ, env=environment | {"AWS_CA_BUNDLE": str(certificate)}) == ONE
    assert rows(bucket, READ, env=environment | {"SSL_CERT_DIR": str(tmp_path)}) == ONE


def test_a_file_needs_no_access_to_its_folder(bucket):
    with Proxy(bucket.port) as proxy:
        proxy.rule = lambda request: None if request.target == "/data/t/a.parquet" else Fault.DENY
        assert rows(bucket.through(proxy), "SELECT v FROM parquet.`$/t/a.parquet`") == ONE


def test_encryption_is_asked_for_or_refused(bucket):
    write = "INSERT OVERWRITE DIRECTORY '$/out' USING csv SELECT 1"
    with Proxy(bucket.port) as proxy:
        rows(bucket.through(proxy), write, f"{S3A}encryption.algorithm=SSE-KMS", f"{S3A}encryption.key=alias/k")
    puts = [request.headers for request in proxy.requests if request.method == "PUT"]
    assert {headers.get("x-amz-server-side-encryption-aws-kms-key-id") for headers in puts} == {"alias/k"}
    assert "encryption.algorithm" in error(bucket, write, f"{S3A}encryption.algorithm=SSE-C")


def test_a_file_too_large_for_one_copy(bucket):
    bucket.server.max_copy_bytes = 17 << 20
    write = (
        "INSERT OVERWRITE DIRECTORY '$/out' USING text SELECT /*+ COALESCE(1) */ repeat('x', 999) FROM range(20000);"
    )
    assert rows(bucket, write + "SELECT sum(length(value)) FROM text.`$/out`") == [("19980000",)]
    assert bucket.server.uploads == {}


def test_old_staging_is_cleared(bucket):
    bucket.put_all({"t/.miter-staging-old/.0": b"x", "t/.miter-staging-busy/.0": b"x"})
    bucket.server.items["t/.miter-staging-old/.0"].modified -= 2 * 86400
    rows(bucket, "INSERT INTO parquet.`$/t` VALUES (2)")
    assert [name for name in bucket.files("t") if name[0] == "."] == [".miter-staging-busy/.0"]


def test_secrets_are_never_shown(bucket, tmp_path):
    secret = "hunter2/secret"
    script = f"SET spark.hadoop.fs.s3a.session.token={secret}; SET; SET -v; SET spark.hadoop.fs.s3a.secret.key;"
    statements = [
        (script, []),
        (f"EXPLAIN EXTENDED {READ}; EXPLAIN ANALYZE {READ}", []),
        (READ, [f"{S3A}secret.key={secret}"]),
        (READ, [f"{S3A}access.key={secret}"]),
        (READ, [f"{S3A}session.token={secret}"]),
        (f"SELECT * FROM parquet.`s3a://id:{secret}@data/t`", []),
        ("SELECT * FROM parquet.`s3a://id:hunter2@data/t` WHERE AND", []),
        (f"CREATE TABLE t (v INT) LOCATION 's3a://id:{secret}@data/t'", []),
        (f"CREATE TEMP VIEW v USING csv OPTIONS (path '$/t', 'fs.s3a.secret.key' '{secret}')", []),
    ]
    page = tmp_path / "page.html"
    for sql, flags in statements:
        shown = "".join(
            finish(start(bucket, sql, *flags, f"--profile={page}", f"--conf=spark.sql.warehouse.dir={tmp_path}"))
        )
        assert shown and not any(word in shown + page.read_text() for word in ("hunter2", SECRET_KEY, ACCESS_KEY)), sql


def test_local_runs_do_not_load_curl():
    done = subprocess.run([MITER, "sql", "-e", "SELECT 1"], env={"LD_DEBUG": "files"}, capture_output=True, text=True)
    assert "libc.so" in done.stderr and "libcurl" not in done.stderr


@pytest.mark.real_server
def test_a_real_server_checks_the_signature(s3):
    assert "SignatureDoesNotMatch" in error(s3, READ, f"{S3A}secret.key=wrong")


@pytest.mark.real_server
def test_ways_to_name_the_name_node(hdfs):
    hdfs.put("named/a.parquet", parquet(v=[1]))
    key, address = "--conf=spark.hadoop.dfs.namenode.http-address", f"127.0.0.1:{hdfs.port}"
    read = "SELECT v FROM parquet.`{}/named`".format
    assert rows(hdfs, read(f"webhdfs://{address}"), env=hdfs.bare_env) == ONE
    assert rows(hdfs, read("hdfs://")) == ONE
    assert "http-address" in error(hdfs, read("hdfs://"), env=hdfs.bare_env)
    with Proxy(hdfs.port) as standby:
        standby.rule = lambda request: Fault.THROTTLE
        pair = [f"{key}.localhost.a=127.0.0.1:{standby.port}", f"{key}.localhost.b={address}"]
        assert rows(hdfs, read("hdfs://localhost"), *pair, *conf(attempts=2), env=hdfs.bare_env) == ONE
        assert len(standby.requests) == 1
    stranger = hdfs.bare_env | {"HADOOP_USER_NAME": "stranger"}
    write = "INSERT INTO parquet.`hdfs:///named` VALUES (2)"
    assert "AccessControlException" in error(hdfs, write, *hdfs.conf, env=stranger)


@pytest.mark.real_server
def test_users_share_a_table_as_far_as_permissions_go(hdfs):
    insert = "INSERT INTO parquet.`$/shared` VALUES "
    hdfs.put("shared/k=1/a.parquet", parquet(v=[1]))
    hdfs.call("PUT", "shared", "SETPERMISSION&permission=777")
    first, second = ({"env": hdfs.bare_env | {"HADOOP_USER_NAME": name}} for name in ("first", "second"))
    rows(hdfs, insert + "(2, 2)", *hdfs.conf, **first)
    rows(hdfs, insert + "(4, 3)", *hdfs.conf, **second)
    assert "ACCESS_DENIED" in error(hdfs, insert + "(8, 3), (8, 2)", *hdfs.conf, **second)
    assert rows(hdfs, "SELECT sum(v) FROM parquet.`$/shared`") == [("7",)]
