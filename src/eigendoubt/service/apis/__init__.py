"""The APIs whose replies are assessed. To add one, subclass `Api` and list it here."""

from .api import Api
from .chat_completions import ChatCompletionsApi
from .responses import ResponsesApi

API_CLASSES: tuple[type[Api], ...] = (ChatCompletionsApi, ResponsesApi)
