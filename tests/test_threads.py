import threading
from concurrent.futures import ThreadPoolExecutor

import cv2
from support import TALKER_MODEL

import lipbus
from lipbus.clips.manifest import read_manifest
from lipbus.models.base.threads import one_thread


def test_threads_hear_and_see_what_one_thread_does(data):
    paths = [clip.path for clip in read_manifest(data / "grid" / "dev.csv")[:6]]
    recognizer = lipbus.load("grid")

    def heard(path):
        return list(recognizer.events(path))

    with ThreadPoolExecutor(6) as pool:
        assert list(pool.map(heard, paths)) == list(map(heard, paths))


def test_sound_and_pictures_may_be_fed_from_two_threads(spoken):
    _, samples, frames = spoken[0]

    def heard(threads):
        stream, together = lipbus.load(TALKER_MODEL).stream(), threading.Barrier(threads)

        def feed(is_sound):
            events = []
            for number, (time_ns, pixels) in enumerate(frames):
                together.wait(30)
                for each in is_sound:
                    block = samples[number * 640 : (number + 1) * 640]
                    events += (
                        stream.feed_sound(block, 16000)
                        if each
                        else stream.feed_picture(pixels, time_ns / 1e9)
                    )
            return events

        with ThreadPoolExecutor(threads) as pool:
            parts = pool.map(feed, [[True], [False]] if threads == 2 else [[True, False]])
        events = [event for part in parts for event in part] + stream.finish()
        return [event for event in events if event.type == "final"]

    assert heard(2) == heard(1) != []


def test_the_thread_counts_come_back_when_the_last_user_leaves():
    before, first, second = cv2.getNumThreads(), one_thread(), one_thread()
    cv2.setNumThreads(3)
    try:
        first.__enter__()
        second.__enter__()
        first.__exit__(None, None, None)
        inside = cv2.getNumThreads()
        second.__exit__(None, None, None)
        assert (inside, cv2.getNumThreads()) == (1, 3)
    finally:
        cv2.setNumThreads(before)
