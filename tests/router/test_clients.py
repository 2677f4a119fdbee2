"""Real clients, with no proxy variables, against two like hosts of which one is allowed."""

import pytest

from lab.registries import GitHost, NpmRegistry, PackageIndex

pytestmark = pytest.mark.interop

JAVA_FETCH = """
import java.net.URI;
import java.net.http.*;
import java.nio.file.*;
import java.security.KeyStore;
import java.security.cert.CertificateFactory;
import javax.net.ssl.*;

public class Fetch {
    public static void main(String[] args) throws Exception {
        var pem = Files.newInputStream(Path.of(System.getenv("CA")));
        var store = KeyStore.getInstance("JKS");
        store.load(null, null);
        store.setCertificateEntry(
            "lab", CertificateFactory.getInstance("X.509").generateCertificate(pem));
        var trust = TrustManagerFactory.getInstance("PKIX");
        trust.init(store);
        var tls = SSLContext.getInstance("TLS");
        tls.init(null, trust.getTrustManagers(), null);
        var client = HttpClient.newBuilder().sslContext(tls).build();
        var request = HttpRequest.newBuilder(URI.create(args[0])).build();
        System.out.print(client.send(request, HttpResponse.BodyHandlers.ofString()).body());
        System.exit(0);
    }
}
"""


@pytest.fixture
def try_both(user, net, lab):
    """Runs a script with $HOST as each of the two hosts, and returns what the allowed one gave."""

    def attempt(script, serve, *options):
        allowed, refused = serve("allowed.test"), serve("refused.test")
        user.write("client.sh", script)
        run = user.run(
            *("--allow", f"allowed.test:{allowed.port}", "--read", lab.ca.file),
            *("--env", f"CA={lab.ca.file}", *options),
            sh="""
                set -e
                if env | grep -i proxy; then exit 10; fi
                HOST=allowed.test sh -e client.sh
                if HOST=refused.test sh -e client.sh; then exit 11; fi
            """,
            status=0,
            timeout=200,
        )
        assert allowed.connections
        assert run.events("connect", decision="allow", target=f"allowed.test:{allowed.port}")
        assert refused.connections == []
        assert net.resolver.names == {"allowed.test"}
        assert run.events("dns", decision="deny", target="refused.test")
        return run.stdout

    return attempt


@pytest.mark.root
@pytest.mark.parametrize("scheme", ["http", "https"])
def test_curl(try_both, net, scheme):
    script = f"curl -fsS --cacert $CA {scheme}://$HOST/"
    assert try_both(script, getattr(net, scheme)) == "hello from allowed.test\n"


def test_git_clone(try_both, net, lab):
    git = GitHost(lab).add("project", {"docs/note": "cloned\n"})
    script = """
        GIT_SSL_CAINFO=$CA git clone -q https://$HOST/project.git $HOST
        cat $HOST/docs/note
    """
    assert try_both(script, lambda name: net.https(name, git)) == "cloned\n"


def test_pip_install(try_both, net, lab):
    index = PackageIndex()
    index.add("lab-app", "1.0", {"lab_app.py": "from lab_lib import WORD"}, requires=["lab-lib"])
    index.add("lab-lib", "2.0", {"lab_lib.py": "WORD = 'installed'"})
    script = f"""
        export PIP_CONFIG_FILE=/dev/null
        {lab.venv}/bin/python -m pip install --quiet --disable-pip-version-check --retries 0 \\
            --cert $CA --index-url https://$HOST/simple/ --target $HOST lab-app
        PYTHONPATH=$HOST python3 -c 'import lab_app; print(lab_app.WORD)'
    """
    output = try_both(script, lambda name: net.https(name, index), "--read", lab.venv)
    assert output == "installed\n"


def test_npm_install(try_both, net, lab):
    lab.need("npm")
    registry = NpmRegistry()
    registry.add("app", "1.0.0", {"index.js": "module.exports = require('lib')"}, {"lib": "^2"})
    registry.add("lib", "2.0.0", {"index.js": "module.exports = 'installed'"})
    script = """
        mkdir $HOST; cd $HOST; echo '{}' > package.json
        npm install --no-audit --no-fund --no-update-notifier --fetch-retries 0 \\
            --cafile $CA --registry https://$HOST/ app >&2
        node -p 'require("app")'
    """
    assert try_both(script, lambda name: net.https(name, registry)) == "installed\n"


def test_node_fetch(try_both, net, lab):
    lab.need("node")
    script = """
        NODE_EXTRA_CA_CERTS=$CA node -e '
            fetch(process.argv[1]).then(r => r.text()).then(text => process.stdout.write(text))
        ' https://$HOST/
    """
    assert try_both(script, net.https) == "hello from allowed.test\n"


def test_java(try_both, net, lab, user):
    lab.need("javac")
    user.write("Fetch.java", JAVA_FETCH)
    script = """
        [ -e Fetch.class ] || javac -J-XX:TieredStopAtLevel=1 Fetch.java
        java -XX:TieredStopAtLevel=1 Fetch https://$HOST/
    """
    assert try_both(script, net.https) == "hello from allowed.test\n"


def test_raw_tcp(try_both, net, lab):
    lab.need("socat")
    script = "echo ping | socat -t 60 - TCP:$HOST:5432"
    assert try_both(script, lambda name: net.tcp(name, 5432)) == "ping\n"


def test_raw_tcp_by_address(user, net, lab):
    lab.need("socat")
    allowed, refused = net.tcp("allowed.test", 5432), net.tcp("refused.test", 5432)
    run = user.run(
        *("--allow", f"{allowed.address}:5432"),
        sh=f"""
            echo ping | socat -t 60 - TCP:{allowed.address}:5432
            echo ping | socat -t 60 - TCP:{refused.address}:5432
        """,
        status=1,
    )
    assert run.stdout == "ping\n" and "Connection refused" in run.stderr
    assert [connection.received for connection in allowed.connections] == [b"ping\n"]
    assert refused.connections == [] and net.resolver.queries == []
    assert run.events("connect", decision="deny", target=f"{refused.address}:5432")
