"""What actions talk to, on loopback: a real Mosquitto, and a web server."""

import getpass
import json
import shutil
import socket
import ssl
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from support import need, need_programs, wait_until

USER, PASSWORD = "lamp", "s3cret/p@ss"
LOGIN = "lamp:s3cret%2Fp%40ss"


def certificate(folder):
    """A self-signed one for 127.0.0.1, and its key."""
    need_programs("openssl")
    files = folder / "certificate.pem", folder / "key.pem"
    request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 1 -subj /CN=test"
    more = ["-addext", "subjectAltName=IP:127.0.0.1", "-out", files[0], "-keyout", files[1]]
    subprocess.run(["openssl", *request.split(), *more], check=True, capture_output=True)
    return files


class Broker:
    """It admits only `USER`, who may use only topics under `lipbus` and `home`."""

    def __init__(self, folder, port):
        self._program = shutil.which("mosquitto") or shutil.which("mosquitto", path="/usr/sbin")
        need(self._program, "the program mosquitto")
        self.port, self._folder, self._process, self._clients = port, folder, None, []
        self.url = f"mqtt://{LOGIN}@127.0.0.1:{port}"

    def start(self, tls=None):
        users, rights, settings = (self._folder / name for name in ("users", "rights", "conf"))
        subprocess.run(["mosquitto_passwd", "-b", "-c", users, USER, PASSWORD], check=True)
        rights.write_text(f"user {USER}\ntopic lipbus/#\ntopic home/#\n")
        settings.write_text(
            f"user {getpass.getuser()}\npassword_file {users}\nacl_file {rights}\n"
            f"listener {self.port} 127.0.0.1\n"
            + (f"certfile {tls[0]}\nkeyfile {tls[1]}\n" if tls else "")
        )
        self._process = subprocess.Popen([self._program, "-c", settings], stderr=subprocess.DEVNULL)
        wait_until(self._is_up)

    def _is_up(self):
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0

    def subscribe(self):
        """A list that fills with every message that is published."""
        from paho.mqtt.client import CallbackAPIVersion, Client, MQTTv5

        client, messages = Client(CallbackAPIVersion.VERSION2, protocol=MQTTv5), []
        is_subscribed = threading.Event()
        client.username_pw_set(USER, PASSWORD)
        client.on_connect = lambda *_: client.subscribe("#", qos=1)
        client.on_subscribe = lambda *_: is_subscribed.set()
        client.on_message = lambda _, __, message: messages.append(message)
        client.connect("127.0.0.1", self.port)
        client.loop_start()
        self._clients.append(client)
        assert is_subscribed.wait(20)
        return messages

    def stop(self):
        while self._clients:
            client = self._clients.pop()
            client.disconnect()
            client.loop_stop()
        if self._process:
            self._process.kill()
            self._process.wait()


class WebServer:
    """Keeps each POST as its path, headers and JSON. `statuses` are its first answers."""

    def __init__(self, port=0, statuses=(), tls=None):
        self.posts, statuses = [], iter(statuses)
        posts = self.posts

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                body = self.rfile.read(int(self.headers["Content-Length"]))
                posts.append((self.path, self.headers, json.loads(body)))
                if status := next(statuses, 204):
                    self.send_response(status)
                    self.send_header("Location", "/elsewhere")
                    self.end_headers()

            def log_message(self, *_):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", port), Handler)
        if tls:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(*tls)
            self._server.socket = context.wrap_socket(self._server.socket, server_side=True)
        self.address = f"127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, args=[0.05], daemon=True).start()

    def texts(self):
        return [event["text"] for _, _, event in self.posts]

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()
