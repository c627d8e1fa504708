"""A scripted model for the OpenAI Agents SDK."""

import json

import script
from agents import Model, ModelResponse, Usage, set_tracing_disabled
from agents.testing import assistant_message, function_call

set_tracing_disabled(True)


class Scripted(Model):
    async def get_response(self, system_instructions, input, *arguments, **options):
        start = max(index for index, each in enumerate(input) if each.get("role") == "user")
        prompt, *since = input[start:]
        turn = len({each["call_id"].split("_")[1] for each in since if each.get("type") == "function_call"})
        output = [
            function_call(tool, self.text_of(arguments), call_id=f"call_{len(input)}_{index}")
            for index, (tool, arguments) in enumerate(script.calls_after(prompt["content"], turn))
        ]
        told = " | ".join(each["output"] for each in since if each.get("type") == "function_call_output")
        return ModelResponse(output or [assistant_message(told)], Usage(), None)

    def text_of(self, arguments):
        return json.dumps(arguments)

    def stream_response(self, *arguments, **options):
        raise NotImplementedError("The examples do not stream.")


model = Scripted()
