"""A token server whose refresh tokens work once."""

from urllib.parse import parse_qsl

from tests.support.endpoint import Answer, Endpoint


def form_of(request):
    return dict(parse_qsl(request.body.decode()))


class Issuer(Endpoint):
    """Trades the refresh token `x` for the access token `x-access` and the refresh token `x+`."""

    def __init__(self, lifetime=3600):
        super().__init__()
        self.lifetime, self.spent, self.handler = lifetime, [], self.rotate

    @property
    def has_seen_reuse(self):
        return len(self.spent) != len(set(self.spent))

    def first_refresh_token(self, access_token):
        """Any other token is returned as it is."""
        return access_token.removesuffix("-access").rstrip("+")

    def rotate(self, request):
        token = form_of(request)["refresh_token"]
        self.spent.append(token)
        if self.spent.count(token) > 1:
            return Answer({"error": "invalid_grant"}, status=400)
        tokens = {"access_token": f"{token}-access", "refresh_token": f"{token}+"}
        return Answer({**tokens, "expires_in": self.lifetime})

    def auth(self, refresh_token):
        return {
            "type": "oauth2",
            "grant": "authorization_code",
            "authorizeUrl": f"{self.url}/authorize",
            "tokenUrl": f"{self.url}/token",
            "clientId": "oktivo",
            "clientSecret": "the-client-secret",
            "refreshToken": refresh_token,
        }
