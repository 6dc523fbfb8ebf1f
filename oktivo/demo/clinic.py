"""The sample clinic's HTTP API. It stands for a system of the user's own, and needs a key."""

import socket
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from secrets import compare_digest
from threading import Thread

import uvicorn
from pydantic import BaseModel, ValidationError
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from oktivo.demo.diary import PATIENTS, Diary, list_slots

KEY_HEADER = "X-Api-Key"

_SLOTS_OFFERED = 5

Handler = Callable[[Request, Diary], Awaitable[Response]]


class Booking(BaseModel):
    patient_id: str
    slot: str
    reason: str = ""


@contextmanager
def serve_clinic(listener: socket.socket, diary: Diary, key: str) -> Iterator[None]:
    app = _build_app(diary, key)
    config = uvicorn.Config(app, lifespan="off", ws="none", log_config=None, access_log=False)
    server = uvicorn.Server(config)
    thread = Thread(target=server.run, args=[[listener]], name="sample-clinic", daemon=True)
    thread.start()
    try:
        yield
    finally:
        server.should_exit = True
        thread.join()


def _build_app(diary: Diary, key: str) -> Starlette:
    def route(method: str, path: str, handler: Handler) -> Route:
        async def check_key(request: Request) -> Response:
            if not compare_digest(request.headers.get(KEY_HEADER, "").encode(), key.encode()):
                return _refuse(401, f"Send the clinic's key in the header {KEY_HEADER}")
            return await handler(request, diary)

        return Route(path, check_key, methods=[method])

    return Starlette(
        routes=[
            route("GET", "/patients", _find_patient),
            route("GET", "/slots", _offer_slots),
            route("POST", "/appointments", _book),
            route("DELETE", "/patients/{patient_id}/appointments/{appointment_id}", _cancel),
        ]
    )


async def _find_patient(request: Request, diary: Diary) -> Response:
    wanted = request.query_params.get("name", "").casefold().split()
    for patient_id, patient in PATIENTS.items():
        if patient["name"].casefold().split() == wanted:
            appointments = diary.list_appointments(patient_id)
            found = {"id": patient_id, **patient, "appointments": appointments}
            return JSONResponse({"patient": found})
    # With a 404, a caller could tell an unknown name from a wrong date of birth.
    return JSONResponse({"patient": None})


async def _offer_slots(request: Request, diary: Diary) -> Response:
    free = diary.list_free_slots(request.query_params.get("from", ""))
    slots = [{"start": slot, "minutes": 30, "room": "2B"} for slot in free[:_SLOTS_OFFERED]]
    return JSONResponse({"slots": slots, "timeZone": "UTC"})


async def _book(request: Request, diary: Diary) -> Response:
    try:
        booking = Booking.model_validate_json(await request.body())
    except ValidationError:
        return _refuse(400, "Send a JSON object with the texts patient_id and slot")
    if booking.patient_id not in PATIENTS:
        return _refuse(404, "No patient has that id")
    exists = booking.slot in list_slots()
    if exists and (appointment := diary.book(booking.patient_id, booking.slot, booking.reason)):
        return JSONResponse({"appointment": appointment}, 201)
    free = diary.list_free_slots(booking.slot) or diary.list_free_slots("")
    status, message = (409, "That slot is taken") if exists else (422, "There is no such slot")
    return _refuse(status, message, nextFreeSlot=next(iter(free), None))


async def _cancel(request: Request, diary: Diary) -> Response:
    if cancelled := diary.cancel(**request.path_params):
        return JSONResponse({"cancelled": cancelled})
    return _refuse(404, "This patient has no such appointment")


def _refuse(status: int, message: str, **more: object) -> Response:
    return JSONResponse({"message": message, **more}, status)
