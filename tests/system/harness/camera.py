"""A stand-in for a network camera: RTSP over TCP, with a video track and 16-bit sound."""

import contextlib
import itertools
import socketserver
import struct
import threading
import time

import numpy as np

RATE = 8000
PACKET_SAMPLES = 400
DESCRIPTION = "\r\n".join([
    "v=0", "o=- 0 0 IN IP4 127.0.0.1", "s=camera", "c=IN IP4 127.0.0.1", "t=0 0",
    "m=video 0 RTP/AVP 96", "a=rtpmap:96 H264/90000", "a=control:video",
    "m=audio 0 RTP/AVP 97", f"a=rtpmap:97 L16/{RATE}/1", "a=control:audio", "",
])


class Session(socketserver.StreamRequestHandler):
    def handle(self):
        with contextlib.suppress(ConnectionError):
            while method := self.answer_request():
                if method == "PLAY":
                    return self.play()

    def answer_request(self):
        lines = list(iter(lambda: self.rfile.readline().decode().strip(), ""))
        if not lines:
            return None
        method, url, _ = lines[0].split()
        asked = dict(line.split(": ", 1) for line in lines[1:])
        body = DESCRIPTION if method == "DESCRIBE" else ""
        headers = {"CSeq": asked["CSeq"], "Session": 1, "Content-Length": len(body)}
        if method == "SETUP":
            headers["Transport"] = asked["Transport"]
            self.server.tracks.add(url.split("/")[-1])
        head = "".join(f"{name}: {value}\r\n" for name, value in headers.items())
        self.wfile.write(f"RTSP/1.0 200 OK\r\n{head}\r\n{body}".encode())
        return method

    def play(self):
        """Sends the tone while the camera has it. After that, it neither sends nor hangs up."""
        hz, started = self.server.hz, time.monotonic()
        for number in itertools.takewhile(lambda _: self.server.hz == hz, itertools.count()):
            first = number * PACKET_SAMPLES
            tone = np.sin(2 * np.pi * hz / RATE * np.arange(first, first + PACKET_SAMPLES))
            packet = struct.pack(">BBHII", 0x80, 97, number, first, 1)
            packet += np.round(16384 * tone).astype(">i2").tobytes()
            self.wfile.write(struct.pack(">cBH", b"$", 0, len(packet)) + packet)
            time.sleep(max(0, started + (first + PACKET_SAMPLES) / RATE - time.monotonic()))
        while self.connection.recv(4096):
            continue


class Camera(socketserver.ThreadingTCPServer):
    """Hears a tone of half full scale. Changing `hz` freezes the connections that exist."""

    daemon_threads = True

    def __init__(self, hz):
        super().__init__(("127.0.0.1", 0), Session)
        self.hz = hz
        self.tracks = set()
        self.address = f"127.0.0.1:{self.server_address[1]}"
        threading.Thread(target=self.serve_forever, args=(0.05,)).start()

    def __exit__(self, *exception):
        self.shutdown()
        super().__exit__(*exception)
