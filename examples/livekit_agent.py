"""A LiveKit voice agent with all of an Oktivo agent's tools. It needs the extra `livekit`.

Set OKTIVO_API_KEY and OKTIVO_AGENT_ID, and LiveKit Cloud's LIVEKIT_URL, LIVEKIT_API_KEY and
LIVEKIT_API_SECRET. Then: python examples/livekit_agent.py dev
"""

from livekit.agents import Agent, AgentServer, AgentSession, JobContext, cli

from oktivo.client.livekit import OktivoTools

MODELS = {"stt": "deepgram/nova-3", "llm": "openai/gpt-4.1-mini", "tts": "cartesia/sonic-3"}

server = AgentServer()


@server.rtc_session()
async def answer(ctx: JobContext) -> None:
    async def transfer(target: dict) -> None:
        number = target["number"]
        address = number if number.startswith("sip") else f"tel:{number}"
        await ctx.transfer_sip_participant(await ctx.wait_for_participant(), address)

    oktivo = await OktivoTools(call=ctx, on_transfer=transfer).start()
    agent = Agent(instructions=f"You answer the phone.\n{oktivo.instructions}", tools=oktivo.tools)

    session = AgentSession(**MODELS)
    await session.start(agent, room=ctx.room)
    await session.generate_reply(instructions="Greet the caller.")


if __name__ == "__main__":
    cli.run_app(server)
