// oidc-provider on loopback. Its own sign-in pages load a font from the internet, so these don't.
import { generateKeyPairSync, sign } from "node:crypto";
import { createServer } from "node:http";
import { text } from "node:stream/consumers";
import Provider from "oidc-provider";

const server = createServer();
await new Promise((listening) => server.listen(0, "127.0.0.1", listening));
const issuer = `http://127.0.0.1:${server.address().port}`;

const newKey = () => generateKeyPairSync("rsa", { modulusLength: 2048 }).privateKey;
const key = newKey();

// The account "nonce:ada@example.com" is Ada's, with that one thing wrong in its ID token.
const FAULTS = {
  signature: {},
  issuer: { iss: `${issuer}/other` },
  audience: { aud: "another-app" },
  expiry: { exp: Math.floor(Date.now() / 1000) - 120 },
  nonce: { nonce: "another-nonce" },
  nothing: {},
};

const provider = new Provider(issuer, {
  jwks: { keys: [key.export({ format: "jwk" })] },
  scopes: ["openid", "offline_access", "diary"],
  claims: { email: ["email", "email_verified"] },
  findAccount: (_, sub) => ({
    accountId: sub,
    claims: () => ({ sub, email: sub.split(":").at(-1), email_verified: !sub.startsWith("unverified:") }),
  }),
  pkce: { required: () => true },
  rotateRefreshToken: true,
  issueRefreshToken: (_, client) => client.grantTypeAllowed("refresh_token"),
  expiresWithSession: () => false,
  features: {
    devInteractions: { enabled: false },
    registration: { enabled: true },
    introspection: { enabled: true, allowedPolicy: () => true },
    revocation: { enabled: true },
    resourceIndicators: {
      useGrantedResource: () => true,
      getResourceServerInfo: (_, audience) => ({ audience, scope: "diary" }),
    },
  },
  renderError: (context, error) => (context.body = error),
});

provider.use(async (context, next) => {
  await next();
  if (context.path !== "/token" || !context.body?.id_token) return;
  const [header, payload] = context.body.id_token.split(".");
  const claims = JSON.parse(Buffer.from(payload, "base64url"));
  const fault = claims.sub.split(":")[0];
  if (!Object.hasOwn(FAULTS, fault)) return;
  const changed = Buffer.from(JSON.stringify({ ...claims, ...FAULTS[fault] }));
  const signed = `${header}.${changed.toString("base64url")}`;
  const signature = sign("sha256", Buffer.from(signed), fault === "signature" ? newKey() : key);
  context.body.id_token = `${signed}.${signature.toString("base64url")}`;
});

const CONSENT = `<!DOCTYPE html><title>Sign in</title><link rel="icon" href="data:,">
<form method="post"><input name="account" aria-label="Account" value="manager@example.com">
<button name="answer" value="allow">Allow</button><button name="answer" value="deny">Deny</button>`;

async function interact(request, response) {
  const { params } = await provider.interactionDetails(request, response);
  if (request.method === "GET") return response.setHeader("Content-Type", "text/html").end(CONSENT);
  const form = new URLSearchParams(await text(request));
  if (form.get("answer") !== "allow") {
    return provider.interactionFinished(request, response, { error: "access_denied" });
  }
  const accountId = form.get("account");
  const grant = new provider.Grant({ accountId, clientId: params.client_id });
  grant.addOIDCScope(params.scope);
  if (params.resource) grant.addResourceScope(params.resource, params.scope);
  const result = { login: { accountId }, consent: { grantId: await grant.save() } };
  return provider.interactionFinished(request, response, result);
}

const protocol = provider.callback();
server.on("request", (request, response) => {
  if (!request.url.startsWith("/interaction/")) return protocol(request, response);
  interact(request, response).catch((error) => response.writeHead(400).end(String(error)));
});
console.log(issuer);
console.info = console.error;
// The tests hold the other end, so this process can't outlive them.
process.stdin.on("end", () => process.exit()).resume();
