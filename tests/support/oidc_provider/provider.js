// An OpenID provider for tests, on a port that the system chooses. It prints its issuer URL.
// Usage: node provider.js REDIRECT_URI
// POST /control sets `groups` (by account), `claims` (to forge in ID tokens), `signWithOtherKey`
// and `rotateKey`.

import { generateKeyPairSync, randomUUID, sign } from "node:crypto";
import { once } from "node:events";
import { createServer } from "node:http";
import { json, text } from "node:stream/consumers";
import Provider from "oidc-provider";

const SIGN_IN_FORM = '<form method="post"><label>Login <input name="login"></label><button>Continue</button></form>';

const generateKey = () => generateKeyPairSync("rsa", { modulusLength: 2048 }).privateKey;
const server = createServer(handleRequest).listen(0, "127.0.0.1");
await once(server, "listening");
// Another site than the dashboard's 127.0.0.1, so that SameSite cookie rules apply.
const issuer = `http://localhost:${server.address().port}`;
let control = { groups: {} };
let provider = createProvider();
console.log(issuer);

function createProvider() {
  const key = generateKey();
  const created = new Provider(issuer, {
    clients: [{ client_id: "keyatlas", client_secret: "client-secret", redirect_uris: [process.argv[2]] }],
    jwks: { keys: [{ ...key.export({ format: "jwk" }), kid: randomUUID() }] },
    cookies: { keys: ["test"] },
    claims: { openid: ["sub"], profile: ["preferred_username", "groups"], email: ["email"] },
    pkce: { required: () => true },
    features: { devInteractions: { enabled: false } },
    findAccount: (_, id) => ({
      accountId: id,
      claims: () => ({ sub: id, preferred_username: id, groups: control.groups[id] ?? [] }),
    }),
    async loadExistingGrant({ oidc }) {
      const grant = new oidc.provider.Grant({ accountId: oidc.session.accountId, clientId: "keyatlas" });
      grant.addOIDCScope("openid profile email");
      await grant.save();
      return grant;
    },
  });
  created.use(async (context, next) => {
    await next();
    if (context.body?.id_token) context.body.id_token = forgeToken(context.body.id_token, key);
  });
  return created;
}

function forgeToken(token, key) {
  if (!control.claims && !control.signWithOtherKey) return token;
  const [header, payload] = token.split(".");
  const claims = { ...JSON.parse(Buffer.from(payload, "base64url")), ...control.claims };
  const signed = `${header}.${Buffer.from(JSON.stringify(claims)).toString("base64url")}`;
  const signature = sign("sha256", Buffer.from(signed), control.signWithOtherKey ? generateKey() : key);
  return `${signed}.${signature.toString("base64url")}`;
}

async function handleRequest(request, response) {
  if (request.url === "/control") {
    control = await json(request);
    if (control.rotateKey) provider = createProvider();
    response.end();
  } else if (!request.url.startsWith("/interaction/")) {
    provider.callback()(request, response);
  } else if (request.method === "GET") {
    response.setHeader("content-type", "text/html").end(SIGN_IN_FORM);
  } else {
    const accountId = new URLSearchParams(await text(request)).get("login");
    await provider.interactionFinished(request, response, { login: { accountId } });
  }
}
