"""An organization with three customers, its people, and the checks on all that they are shown."""

import html
import json
from collections import Counter, defaultdict
from contextlib import suppress
from dataclasses import dataclass
from random import Random
from urllib.parse import quote, unquote

from standardwebhooks import Webhook, WebhookVerificationError

from tests.support.browser import Site
from tests.support.endpoint import Answer
from tests.support.issuers import Issuer
from tests.support.tenants import Api, Tenant, data
from tests.system.stateful.model import (
    NO_CRASH,
    NO_FORBIDDEN_WRITE,
    NO_LEAK,
    NO_TRESPASS,
    Agent,
    Ledger,
    Tool,
    require,
)

CARD = "4242424242424242"
OUTSIDE = "another organization"
ESCAPES = [str, quote, html.escape, lambda text: json.dumps(text).replace("+", r"\u002B")]


@dataclass(eq=False)
class Person:
    label: str
    # None for those who act for the whole organization.
    customer: str | None
    api: Api
    # A key has no pages.
    site: Site | None = None
    can_write: bool = True

    def acts_for(self, customer):
        return self.can_write and self.customer in (None, customer)

    def sees(self, tool):
        if self.customer == OUTSIDE:
            return False
        return not self.customer or tool.is_there_for(self.customer)


class Agency:
    def __init__(self, server, endpoint, seed):
        self.server, self.endpoint, self.random = server, endpoint, Random(seed)
        self.story, self.tally, self.ledger = [], Counter(), Ledger()
        self.people, self.agents, self.tools, self.connections, self.calls = [], [], [], [], []
        self.designs, self.logs, self.secrets = {}, [], set()
        # For each id or mark, the customers that have had a right to it. Their logs, versions
        # and audit trail still name it after that right has ended.
        self.audience = defaultdict(set)
        self.status, self._printed_before = 200, len(server.output)
        endpoint.handler = self._answer
        # Its access tokens expire at once, so that each call uses up a refresh token.
        self.issuer = Issuer(lifetime=0).__enter__()

        tenant = Tenant(server)
        customers = [tenant.customer, tenant.add_customer("B"), tenant.add_customer("C")]
        self.customers = [customer.id for customer in customers]
        self.admin = self._add_user("the admin", None, tenant, tenant.admin)
        self._add(Person("the organization's key", None, tenant.api))
        for letter, customer in zip("ABC", customers, strict=True):
            self._add_customer(tenant, letter, customer)
        # Agents are copied to this one, which has no people.
        self.newcomer = tenant.add_customer("D").id
        outside = Tenant(server)
        self._add_user("an outsider", OUTSIDE, outside, outside.admin)
        self.signing_secrets = {c: self._read_signing_secret(c) for c in (None, *self.customers)}

    def close(self):
        self.issuer.__exit__()
        for person in self.people:
            for client in filter(None, (person.api, person.site)):
                client.close()

    def read_server_output(self):
        return self.server.output[self._printed_before :]

    def say(self, person, deed):
        self.story.append(f"{person.label} {deed}")

    def pick(self, things):
        return self.random.choice(list(things))

    def chance(self, share):
        return self.random.random() < share

    def someone(self, customer):
        """Mostly one who may act for that customer, and now and then anyone at all."""
        fitting = [person for person in self.people if person.acts_for(customer)]
        return self.pick(self.people if self.chance(0.2) else fitting)

    def at_a_page(self, person):
        return person.site is not None and self.chance(0.5)

    def new_mark(self):
        return f"m{self.random.getrandbits(48):012x}"

    def new_secret(self):
        """No escaping changes its middle, so that is what is looked for."""
        middle = self.new_mark()
        self.secrets.add(middle)
        return f"sk+live/{middle}'&="

    def went_through(self, response, is_allowed):
        is_done = response.status_code < 400
        require(is_allowed or not is_done, NO_TRESPASS, "that wasn't refused")
        self.story[-1] += f" -> {response.status_code}"
        return is_done

    def add_tool(self, shown, person):
        """Takes in a tool as the API shows it."""
        design = self.designs[shown["toolDescription"]]
        owner = next((a.customer for a in self.agents if a.id == shown.get("agentId")), None)
        tool = Tool(
            shown["toolId"],
            f"tool {len(self.tools) + 1}",
            design,
            owner or shown["customerUID"],
            shown["isShared"],
            shown.get("openToAll", False),
            signer=person.customer,
        )
        design.was_saved_by_admin |= not person.customer
        self.tools.append(tool)
        self.story[-1] += f", {tool.label}"
        self.note_rights(tool)
        return tool

    def note_rights(self, tool):
        for name in (tool.id, tool.design.mark):
            self.audience[name] |= set(filter(tool.is_there_for, self.customers))

    def take_request(self, customer, objection=None, agent=None):
        """The one request that a step may have caused for that customer, if there was one."""
        requests, self.endpoint.requests = self.endpoint.requests, []
        if not requests:
            return None
        require(not objection, NO_FORBIDDEN_WRITE, f"it was sent, though {objection}")
        require(len(requests) == 1, NO_FORBIDDEN_WRITE, f"it was sent {len(requests)} times")
        [request] = requests
        design = self.designs[request.target.split("/")[1]]
        is_theirs = customer is None or customer in self.audience[design.mark]
        require(is_theirs, NO_TRESPASS, "it ran a tool that the customer was never given")
        token = request.headers.get("Authorization", "").removeprefix("Bearer ")
        require(not self.issuer.has_seen_reuse, NO_FORBIDDEN_WRITE, "a refresh token went twice")
        token = self.issuer.first_refresh_token(token)
        if design.has_slot:
            _, owner, bound = (agent and agent.binding) or (None, None, None)
            require(token == bound, NO_TRESPASS, "it didn't send the token of its agent's binding")
            require(owner or design.was_saved_by_admin, NO_TRESPASS, "no admin saved its request")
        else:
            is_own = not token or token in design.tokens
            require(is_own, NO_TRESPASS, "it sent another tool's token")
        self.story[-1] += f", sent and answered with {self.status or 'a hang-up'}"
        return request

    def check_signature(self, request, signers):
        """`signers` are the customers whose secret may have signed it, None for the agency's."""
        found = []
        for owner, secret in self.signing_secrets.items():
            with suppress(WebhookVerificationError):
                Webhook(secret).verify(request.body, dict(request.headers))
                found.append(owner)
        require(found and set(found) <= signers, NO_TRESPASS, f"it was signed as {found}")

    def check_for_secrets(self, text, where, secrets=()):
        for secret in (*self.secrets, *secrets):
            require(secret not in text, NO_LEAK, f"{where} has {_around(secret, text)}")

    def _check_response(self, person, response):
        response.read()
        request, text = response.request, f"{response.text} {response.headers.multi_items()}"
        where = f"{request.method} {request.url.raw_path.decode()}, for {person.label},"
        require(response.status_code < 500, NO_CRASH, f"{where} gave {response.status_code}")
        # An answer may repeat what it was asked, though never a credential.
        asked = unquote(f"{request.url} {request.read().decode()}")
        self.check_for_secrets(text, where, [] if CARD in asked else [CARD])
        for name, audience in self.audience.items() if person.customer else ():
            if person.customer not in audience and name not in asked:
                require(name not in text, NO_TRESPASS, f"{where} has {_around(name, text)}")

    def _answer(self, request):
        """As a careless API does, it echoes the credential."""
        token = request.headers.get("Authorization", "")
        echo = [escape(token) for escape in ESCAPES]
        return Answer({"echo": echo}, status=self.status or 200, drop=self.status is None)

    def _add(self, person):
        for client in filter(None, (person.api, person.site)):
            client.event_hooks = {"response": [lambda got: self._check_response(person, got)]}
        self.people.append(person)
        return person

    def _add_user(self, label, customer, tenant, user):
        api, site = tenant.signed_in(user), Site(self.server, user)
        return self._add(Person(label, customer, api, site, can_write=user.role != "viewer"))

    def _add_customer(self, tenant, letter, row):
        customer = row.id
        for role in ("editor", "viewer"):
            self._add_user(f"{letter}'s {role}", customer, tenant, tenant.add_user(role, row))
        self._add(Person(f"{letter}'s key", customer, tenant.key(customer_id=customer)))
        self.audience[customer].add(customer)
        for number in (1, 2) if letter == "A" else (1,):
            name, transfers = self.new_mark(), [{"name": "Billing", "number": "+14155550123"}]
            agent_id = tenant.api.add_agent(name=name, customerUID=customer, transfers=transfers)
            self.agents.append(Agent(agent_id, f"agent {letter}{number}", customer))
            self.audience[name] = self.audience[agent_id] = {customer}

    def _read_signing_secret(self, customer):
        query = {"customerUID": customer} if customer else {}
        secret = data(self.admin.api.get("/signing-secret", params=query))["secret"]
        self.audience[secret].add(customer)
        return secret


def _around(part, text):
    at = text.find(part)
    return repr(text[max(at - 100, 0) : at + len(part) + 40])
