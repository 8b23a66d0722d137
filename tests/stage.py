"""Real devices without hardware: a PulseAudio null sink, and MJPEG and RTSP on loopback."""

import itertools
import os
import re
import socketserver
import struct
import subprocess
import tempfile
import threading
import time
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import cv2
import numpy as np
from support import ffmpeg, wait_until


class Microphone:
    """A sound server of our own. What `play` plays, PortAudio's default input records."""

    def __init__(self):
        self._folder = tempfile.TemporaryDirectory()
        home = self._folder.name
        self._socket = Path(home) / "socket"
        self._configuration = Path(home) / "alsa.conf"
        self._configuration.write_text("pcm.default { type pulse }\nctl.default { type pulse }\n")
        self.env = os.environ | {
            "HOME": home,
            "XDG_RUNTIME_DIR": home,
            "PULSE_SERVER": f"unix:{self._socket}",
            "ALSA_CONFIG_PATH": str(self._configuration),
        }
        self.plug_in()

    def plug_in(self):
        self._socket.unlink(missing_ok=True)
        modules = [
            f"module-native-protocol-unix socket={self._socket} auth-anonymous=1",
            "module-null-sink sink_name=room rate=48000 channels=2 norewinds=1",
        ]
        self._server = subprocess.Popen(
            [
                "pulseaudio",
                "-n",
                "--daemonize=no",
                "--exit-idle-time=-1",
                "--use-pid-file=no",
                "--disable-shm",
            ]
            + [f"--load={module}" for module in modules],
            env=self.env | {"PULSE_SERVER": ""},
            stderr=subprocess.DEVNULL,
        )
        wait_until(self._socket.exists)

    def unplug(self):
        self._server.kill()
        self._server.wait()

    def play(self, samples):
        options = [
            "--raw",
            "--format=float32le",
            "--rate=16000",
            "--channels=1",
            "--latency-msec=40",
        ]
        subprocess.run(
            ["pacat", *options], input=samples.astype("<f4").tobytes(), env=self.env, check=True
        )

    def close(self):
        self.unplug()
        self._folder.cleanup()


class Camera:
    """Serves whatever `play` last left in front of it."""

    def __init__(self, resting):
        self.rate, self.is_plugged_in = 25, True
        self._frames, self._began = [resting], 0
        camera = self

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self):
                self.send_response(200 if camera.is_plugged_in else 503)
                self.send_header("Content-Type", "multipart/x-mixed-replace; boundary=frame")
                self.end_headers()
                with suppress(OSError):
                    while camera.is_plugged_in:
                        jpeg = cv2.imencode(".jpg", camera.picture())[1].tobytes()
                        head = (
                            b"--frame\r\nContent-Type: image/jpeg\r\nContent-Length: %d\r\n\r\n"
                            % len(jpeg)
                        )
                        self.wfile.write(head + jpeg + b"\r\n")
                        time.sleep(-time.monotonic() % (1 / camera.rate))

            def log_message(self, *_):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self._server.server_port}/video"
        threading.Thread(target=self._server.serve_forever, daemon=True).start()

    def picture(self):
        frames, place = self._frames, max(time.monotonic() - self._began, 0) * 25
        return np.ascontiguousarray(frames[min(round(place), len(frames) - 1)].pixels)

    def play(self, frames, delay=0.05):
        self._began, self._frames = time.monotonic() + delay, frames

    def close(self):
        self.is_plugged_in = False
        self._server.shutdown()
        self._server.server_close()


class RtspCamera:
    """H.264 over RTSP and TCP, joined just after a key frame, `seconds` before the next."""

    def __init__(self, folder, seconds):
        stream = folder / "stream.h264"
        settings = f"keyint={25 * seconds}:scenecut=0:bframes=0:threads=1"
        ffmpeg(
            *("-f", "lavfi", "-i", f"testsrc=size=160x120:rate=25:duration={2 * seconds}"),
            *("-pix_fmt", "yuv420p", "-c:v", "libx264", "-x264-params", settings, stream),
        )
        units = re.split(b"\0?\0\0\1", stream.read_bytes())[1:]
        units = list(itertools.dropwhile(lambda unit: unit[0] & 31 != 1, units))
        description = (
            "v=0\r\ns=camera\r\nt=0 0\r\nm=video 0 RTP/AVP 96\r\n"
            "a=rtpmap:96 H264/90000\r\na=control:video\r\n"
        )

        class Handler(socketserver.StreamRequestHandler):
            def handle(self):
                with suppress(OSError):
                    while (method := self.answer()) not in ("", "PLAY"):
                        pass
                    if method:
                        self.play()

            def answer(self):
                request = b"".join(itertools.takewhile(bytes.strip, self.rfile)).decode()
                if not request:
                    return ""
                body = description * request.startswith("DESCRIBE")
                status = "461 Unsupported" if "client_port" in request else "200 OK"
                head = [
                    f"RTSP/1.0 {status}",
                    re.search(r"CSeq: \d+", request)[0],
                    "Session: 1",
                    "Transport: RTP/AVP/TCP;unicast;interleaved=0-1",
                    f"Content-Length: {len(body)}",
                ]
                self.wfile.write("\r\n".join([*head, "", body]).encode())
                return request.split()[0]

            def play(self):
                picture = 0
                for number, unit in enumerate(units):
                    is_picture = unit[0] & 31 in (1, 5)
                    rtp = struct.pack(
                        ">BBHII", 128, 96 + 128 * is_picture, number, 3600 * picture, 1
                    )
                    self.wfile.write(struct.pack(">cBH", b"$", 0, len(rtp + unit)) + rtp + unit)
                    picture += is_picture
                    time.sleep(0.04 * is_picture)

        self._server = socketserver.ThreadingTCPServer(("127.0.0.1", 0), Handler)
        self._server.daemon_threads = True
        self.url = f"rtsp://127.0.0.1:{self._server.server_address[1]}/video"
        threading.Thread(target=self._server.serve_forever, daemon=True).start()

    def close(self):
        self._server.shutdown()
        self._server.server_close()
