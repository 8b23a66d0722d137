import threading
import time

import msgspec
import numpy as np
import pytest
import zmq
from hypothesis import given, settings
from hypothesis import strategies as st
from support import wait_until

from lipbus.protocol.clocks import OffsetEstimator
from lipbus.protocol.codec import encode
from lipbus.protocol.errors import OtherModelError
from lipbus.protocol.messages import End, Sound, Words
from lipbus.protocol.sockets import Endpoint, Sockets
from lipbus.protocol.topics import DONE, LIVE_QUEUE, Counts, Publisher, Subscriber


def sound(number=0):
    return Sound(samples=np.zeros(1000, np.float32), rate=16000, sequence=number, time_ns=number)


@pytest.fixture
def sockets():
    with Sockets() as opened:
        yield opened


def subscribe(sockets, endpoint, lossless):
    counts = Counts()
    return Subscriber(sockets, endpoint, "reader", "topic", Sound, lossless, counts), counts


def test_a_late_slow_subscriber_loses_nothing(sockets, tmp_path):
    endpoint = Endpoint(f"ipc://{tmp_path}/topic")
    publisher = Publisher(sockets, [endpoint], ["reader"], True, lambda: None)
    sender = threading.Thread(target=lambda: [publisher.send(sound(n)) for n in range(500)])
    sender.start()
    time.sleep(0.2)
    subscriber, counts = subscribe(sockets, endpoint, True)
    time.sleep(0.3)
    assert sender.is_alive()
    while len(subscriber.queue) < 500 and subscriber.socket.poll(5000):
        subscriber.read()
    sender.join()
    assert [message.time_ns for message in subscriber.queue] == list(range(500))
    assert counts.lost == 0


def test_a_subscriber_that_finishes_and_leaves_at_once_is_not_waited_for(sockets, tmp_path):
    endpoint = Endpoint(f"ipc://{tmp_path}/topic")
    publisher = Publisher(sockets, [endpoint], ["reader"], True, lambda: None)
    with Sockets() as own:
        subscriber, _ = subscribe(own, endpoint, True)
        publisher.confirm()
        subscriber.finish()
        time.sleep(0.2)
    wait_until(publisher.missing)
    assert publisher.missing(DONE) == []


def test_a_live_subscriber_drops_the_oldest_and_counts_every_fault(sockets, tmp_path):
    endpoint = Endpoint(f"ipc://{tmp_path}/topic")
    raw = sockets.open(zmq.XPUB, 1000)
    raw.bind(endpoint.address)
    subscriber, counts = subscribe(sockets, endpoint, False)
    raw.recv()
    for frame in [b"junk", *(encode(sound(n)) for n in range(100) if n not in (10, 11, 12))]:
        raw.send(frame)
    while subscriber.socket.poll(500):
        subscriber.read()
    assert [message.time_ns for message in subscriber.queue] == list(range(100 - LIVE_QUEUE, 100))
    assert (counts.malformed, counts.lost, counts.dropped) == (1, 3, 97 - LIVE_QUEUE)


@pytest.mark.parametrize("client", ["key", "no key", "other key", "knows the public key"])
def test_only_the_key_opens_an_encrypted_topic(sockets, client, free_port):
    public, secret = zmq.curve_keypair()
    address = f"tcp://127.0.0.1:{free_port}"
    publisher = Publisher(sockets, [Endpoint(address, secret)], ["reader"], False, lambda: None)
    reader = sockets.open(zmq.SUB)
    reader.subscribe(b"")
    reader.subscribe(b"ready:reader")
    if client == "knows the public key":
        (reader.curve_publickey, reader.curve_secretkey), reader.curve_serverkey = (
            zmq.curve_keypair(),
            public,
        )
    keys = {"key": secret, "other key": zmq.curve_keypair()[1]}
    sockets.connect(reader, Endpoint(address, keys.get(client)))
    for _ in range(10):
        publisher.missing(wait_ms=50)
        publisher.send(sound())
    assert bool(reader.poll(3000 if client == "key" else 100)) == (client == "key")
    assert (not publisher.missing()) == (client == "key")


def test_a_publisher_without_the_key_cannot_inject(sockets, free_port):
    address = f"tcp://127.0.0.1:{free_port}"
    impostor = Publisher(sockets, [Endpoint(address)], [], False, lambda: None)
    subscriber, _ = subscribe(sockets, Endpoint(address, zmq.curve_keypair()[1]), False)
    for _ in range(10):
        impostor.send(sound())
        assert not subscriber.socket.poll(50)


@settings(max_examples=8)
@given(st.integers(0, 2**32), st.sampled_from([-200e-6, 0, 100e-6]))
def test_a_drifting_clock_is_followed_through_jitter_and_resent_packets(seed, drift):
    random, estimator = np.random.default_rng(seed), OffsetEstimator()

    def remote(local_ns):
        return round(5e9 + local_ns * (1 + drift))

    for query in range(900):
        sent = query * 200_000_000
        out, back = (random.uniform(10e6, 30e6, 2) + 200e6 * (random.random(2) < 0.01)).astype(int)
        estimator.add(sent, remote(sent + out), int(sent + out + back))
        if query > 40:
            assert abs(estimator.at(sent) - remote(sent)) < 4e6


def test_a_restarted_clock_is_followed_at_once():
    estimator = OffsetEstimator()
    for query, offset in enumerate([10**12] * 50 + [0]):
        estimator.add(query * 10**8, query * 10**8 + offset + 500, query * 10**8 + 1000)
    assert estimator.at(6 * 10**9) == 6 * 10**9


def words(status, number):
    empty = {"start": 0, "end": 0, "confidence": 1, "audio_weight": 1, "slots": {}, "words": []}
    return Words(status=status, text=str(number), **empty)


def test_a_live_subscriber_that_is_far_behind_keeps_every_final(sockets, tmp_path):
    endpoint = Endpoint(f"ipc://{tmp_path}/topic")
    publisher = Publisher(sockets, [endpoint], ["reader"], False, lambda: None)
    subscriber = Subscriber(sockets, endpoint, "reader", "topic", Words, False, Counts())
    publisher.confirm()
    for number in range(3000):
        publisher.send(words("partial" if number % 30 else "final", number))
        time.sleep(0.05 * (number % 100 == 0))
    while subscriber.socket.poll(500):
        subscriber.read()
    assert [int(each.text) for each in subscriber.queue] == list(range(0, 3000, 30))
    assert not subscriber.missed_words


def test_a_gap_in_words_may_be_a_lost_command(sockets, tmp_path):
    raw = sockets.open(zmq.XPUB)
    raw.bind(address := f"ipc://{tmp_path}/topic")
    subscriber = Subscriber(sockets, Endpoint(address), "reader", "topic", Words, False, Counts())
    raw.recv()
    for sequence, is_missed in ((0, False), (1, False), (3, True)):
        raw.send(encode(msgspec.structs.replace(words("partial", 0), sequence=sequence)))
        subscriber.read()
        assert subscriber.missed_words == is_missed


@pytest.mark.parametrize("transport", ["ipc", "tcp"])
def test_a_reader_that_pauses_with_a_full_queue_keeps_its_link(
    sockets, tmp_path, free_port, transport
):
    """A link that is replaced at such a time makes libzmq abort the process."""
    address = f"ipc://{tmp_path}/topic" if transport == "ipc" else f"tcp://127.0.0.1:{free_port}"
    publisher, reader = sockets.open(zmq.XPUB), sockets.open(zmq.SUB, 2)
    publisher.bind(address)
    reader.subscribe(b"")
    reader.connect(address)
    publisher.recv()
    with reader.get_monitor_socket(zmq.EVENT_DISCONNECTED) as cuts:
        for number in range(20):
            publisher.send(bytes([number]))
        assert not cuts.poll(4500)
    assert [reader.recv()[0] for _ in range(20)] == list(range(20))


@pytest.mark.parametrize("lossless", [True, False])
def test_a_publisher_sends_nothing_to_a_host_with_another_model(sockets, tmp_path, lossless):
    endpoint = Endpoint(f"ipc://{tmp_path}/topic")
    publisher = Publisher(sockets, [endpoint], ["same"], lossless, lambda: None, "aaaa")
    Subscriber(sockets, endpoint, "same", "topic", Sound, lossless, Counts(), "aaaa")
    publisher.confirm()
    publisher.send(sound())
    other = Subscriber(sockets, endpoint, "other", "topic", Sound, lossless, Counts(), "bbbb")
    time.sleep(0.5)
    with pytest.raises(OtherModelError, match="bbbb"):
        publisher.send(sound())
    assert not other.socket.poll(100)


def test_a_subscriber_that_does_without_a_topic_gets_its_ends_and_counts_no_loss(sockets, tmp_path):
    endpoint = Endpoint(f"ipc://{tmp_path}/topic")
    publisher = Publisher(sockets, [endpoint], ["reader"], False, lambda: None)
    subscriber, counts = subscribe(sockets, endpoint, False)
    publisher.confirm()
    for number, is_wanted in enumerate([True, False, True]):
        subscriber.want(is_wanted)
        wait_until(lambda is_wanted=is_wanted: publisher.is_read() == is_wanted)
        publisher.send(sound(number))
        publisher.send(End(time_ns=10 + number))
        while not subscriber.queue or subscriber.queue[-1].time_ns != 10 + number:
            assert subscriber.socket.poll(5000)
            subscriber.read()
    assert [message.time_ns for message in subscriber.queue] == [0, 10, 11, 2, 12]
    assert counts.lost == 0


def test_a_shared_topic_has_room_for_each_stream_and_comes_in_bursts(sockets, tmp_path):
    endpoint = Endpoint(f"ipc://{tmp_path}/topic")
    publisher = Publisher(sockets, [endpoint], ["reader"], False, lambda: None)
    subscriber, counts = subscribe(sockets, endpoint, False)
    publisher.confirm()
    for number in range(3 * LIVE_QUEUE):
        message = msgspec.structs.replace(sound(), stream=str(number // 3 % 12), arrival_ns=1)
        publisher.send(message, has_more=number % 3 < 2)
    while counts.received < 3 * LIVE_QUEUE and subscriber.socket.poll(5000):
        subscriber.read()
    assert [len(subscriber.take(12)) for _ in range(LIVE_QUEUE)] == [3] * LIVE_QUEUE
