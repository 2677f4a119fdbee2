"""An OAuth server for the agents' sign-ins, as their programs use it. Every token is made up."""

import base64
import json
import time
from urllib.parse import parse_qsl

from .web import Response

ACCOUNT = "account-7"


def jwt(claims):
    parts = {"alg": "none"}, claims, "lab"
    return ".".join(
        base64.urlsafe_b64encode(json.dumps(part).encode()).decode().rstrip("=") for part in parts
    )


class SignInServer:
    """A handler. A refresh token works once, and only for the client that it was issued to."""

    def __init__(self, life=3600, client=None, refresh_token=None):
        self.life, self.client, self.refresh_token = life, client, refresh_token
        self.secret, self.tokens = None, []

    def __call__(self, request):
        if request.path.endswith("/deviceauth/usercode"):
            return {"device_auth_id": "device", "user_code": "ABCD", "interval": "0"}
        if request.path.endswith("/deviceauth/token"):
            return {"authorization_code": "code", "code_challenge": "c", "code_verifier": "v"}
        if not request.path.endswith("/token"):
            return Response({}, status=200 if request.path.endswith("/hello") else 404)
        is_json = "json" in request.headers["Content-Type"]
        asked = request.json if is_json else dict(parse_qsl(request.body.decode()))
        if asked["grant_type"] == "authorization_code" and asked["code"] == "code":
            self.client = asked["client_id"]
            self.secret = asked.get("client_secret")
        elif asked.get("client_secret") != self.secret:
            return Response({"error": "invalid_client"}, status=401)
        elif (asked.get("refresh_token"), asked["client_id"]) != (self.refresh_token, self.client):
            return Response({"error": "invalid_grant"}, status=400)
        return self._issue()

    def _issue(self):
        number = len(self.tokens)
        self.tokens.append(jwt({"n": number, "exp": int(time.time()) + self.life}))
        self.refresh_token = f"made-up-refresh-{number}"
        return {
            "access_token": self.tokens[-1],
            "refresh_token": self.refresh_token,
            "id_token": jwt({"https://api.openai.com/auth": {"chatgpt_account_id": ACCOUNT}}),
            "expires_in": self.life,
            "scope": "user:inference user:profile",
            "token_type": "Bearer",
        }
