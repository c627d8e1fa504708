"""A scripted model for LangChain."""

import langsmith
import script
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage
from langchain_core.outputs import ChatGeneration, ChatResult

langsmith.configure(enabled=False)


class Scripted(BaseChatModel):
    @property
    def _llm_type(self):
        return "scripted"

    def bind_tools(self, tools, **options):
        return self

    def _generate(self, messages, *arguments, **options):
        start = max(index for index, each in enumerate(messages) if each.type == "human")
        prompt, *since = messages[start:]
        turn = sum(each.type == "ai" for each in since)
        calls = [
            {"id": f"call_{len(messages)}_{index}", "name": tool, "args": arguments}
            for index, (tool, arguments) in enumerate(script.calls_after(prompt.content, turn))
        ]
        told = "" if calls else " | ".join(each.content for each in since if each.type == "tool")
        return ChatResult(generations=[ChatGeneration(message=AIMessage(told, tool_calls=calls))])


model = Scripted()
