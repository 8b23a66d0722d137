"""Publishes each command to an MQTT broker."""

import importlib.util
import logging
import math
import os
import ssl
import time
from typing import TYPE_CHECKING
from urllib.parse import unquote

from lipbus.models.base.errors import InputError
from lipbus.models.base.ticks import Event
from lipbus.nodes.actions.action import Action, ActionError, cause_of
from lipbus.nodes.actions.urls import MQTT_PASSWORD, read_url
from lipbus.nodes.node import Context
from lipbus.nodes.words import to_json

if TYPE_CHECKING:
    from paho.mqtt.reasoncodes import ReasonCode

PORTS = {"mqtt": 1883, "mqtts": 8883}
DEFAULT_TOPIC = "lipbus/commands"
PASSING_REFUSALS = ("Server unavailable", "Server busy", "Connection rate exceeded")


class Mqtt(Action, kw_only=True):
    """Each command has its own connection, so no client's queue can resend one after an outage."""

    url: str

    def check(self, context: Context) -> None:
        if not importlib.util.find_spec("paho"):
            raise InputError("MQTT needs the extra `mqtt`: `pip install paho-mqtt`")
        self._url = read_url(self.url, PORTS)
        self._topic = unquote(self._url.rest.removeprefix("/")) or DEFAULT_TOPIC
        if set(self._topic) & set("+#\0"):
            raise InputError("a topic to publish to cannot hold the wildcards + and #")

    def open(self, context: Context) -> None:
        """A wrong password is found now, rather than at the first command."""
        try:
            self.connect()
        except ActionError as error:
            raise InputError(str(error)) from None
        except OSError as error:
            logging.getLogger("lipbus").warning("cannot connect yet: %s", cause_of(error))
        finally:
            self.disconnect()
        super().open(context)

    def connect(self) -> None:
        from paho.mqtt.client import Client, MQTTv5
        from paho.mqtt.enums import CallbackAPIVersion

        url, answers = self._url, list["ReasonCode"]()
        self._answers = answers
        client = Client(CallbackAPIVersion.VERSION2, protocol=MQTTv5, reconnect_on_failure=False)
        self._client, client.connect_timeout = client, self.timeout_seconds
        client.on_connect = client.on_publish = lambda _, __, ___, code, ____: answers.append(code)
        if url.user:
            client.username_pw_set(url.user, url.password or os.environ.get(MQTT_PASSWORD))
        if url.is_secure:
            client.tls_set_context(ssl.create_default_context())
        try:
            client.connect(url.host, url.port)
        except ssl.SSLCertVerificationError as error:
            raise ActionError(f"the broker is not trusted: {error.verify_message}") from None
        if (answer := self._answer()).is_failure:
            kind = ConnectionError if str(answer) in PASSING_REFUSALS else ActionError
            raise kind(f"the broker refused the connection: {answer}")

    def send(self, event: Event) -> None:
        from paho.mqtt.packettypes import PacketTypes
        from paho.mqtt.properties import Properties

        # Otherwise the broker would keep it for a subscriber that is away, to be acted on late.
        properties = Properties(PacketTypes.PUBLISH)  # type: ignore[no-untyped-call]
        properties.MessageExpiryInterval = math.ceil(self.stale_seconds)
        self._client.publish(self._topic, to_json(event), qos=1, properties=properties)
        if (answer := self._answer()).is_failure:
            raise ActionError(f"the broker refused it: {answer}")

    def disconnect(self) -> None:
        self._client.disconnect()

    def _answer(self) -> "ReasonCode":
        deadline = time.monotonic() + self.timeout_seconds
        while not self._answers:
            if time.monotonic() > deadline:
                raise TimeoutError(f"the broker did not answer in {self.timeout_seconds:g} s")
            if self._client.loop(0.1) and not self._answers:
                raise ConnectionError("the broker closed the connection")
        return self._answers.pop()
