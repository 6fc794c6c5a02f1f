// The official SDKs of the senders in tower-webhook-pki. It reads one question, and answers it.
// No SDK reaches the network: each gets its key from the question.

import { createPublicKey, createSign, createHash } from "node:crypto";
import { readFileSync } from "node:fs";
import https from "node:https";
import { Readable } from "node:stream";
import { mock } from "node:test";
import { promisify } from "node:util";

import { stopClockAt } from "./runtime.js";

import apple from "@apple/app-store-server-library";
import { Receiver } from "@upstash/qstash";
import { verifySignature as verifyVonage } from "@vonage/jwt";
import { AppStrategy, createClient } from "@wix/sdk";
import { OAuth2Client } from "google-auth-library";
import { AccessToken, WebhookReceiver } from "livekit-server-sdk";
import SnsValidator from "sns-validator";

/**
 * @typedef {{ url: string, headers: Record<string, string>, body: string }} Delivery
 * @typedef {{ name: string, secret: string, app: string, deliveries: Delivery[] }} Case
 */

/** @type {{ now: number, privateKey: string, certificate: string, cases: Case[] }} */
const { now, privateKey, certificate, cases } = JSON.parse(readFileSync(0, "utf8"));
stopClockAt(now);
mock.method(https, "get", (/** @type {string} */ _url, /** @type {Function} */ respond) => {
  const reply = Object.assign(Readable.from([Buffer.from(certificate)]), { statusCode: 200, setTimeout() {} });
  respond(reply);
  return reply;
});

/** @param {string} token */
const headerOf = (token) => JSON.parse(Buffer.from(token.split(".")[0], "base64url").toString());
/** @param {Delivery} delivery */
const bearer = (delivery) => delivery.headers.authorization.replace("Bearer ", "");

/**
 * Each refuses by throwing or by giving `false`.
 * @type {Record<string, (delivery: Delivery, setup: Case) => unknown>}
 */
const VERIFY = {
  "apple-app-store": ({ body }, { secret, app }) => {
    const { signedPayload } = JSON.parse(body);
    const root = Buffer.from(headerOf(signedPayload).x5c[2], "base64");
    const verifier = new apple.SignedDataVerifier([root], false, apple.Environment.PRODUCTION, secret, Number(app));
    return verifier.verifyAndDecodeNotification(signedPayload);
  },
  "aws-sns": ({ body }) => {
    const validator = new SnsValidator();
    return promisify(validator.validate.bind(validator))(body);
  },
  "google-pubsub": async (delivery, { secret }) => {
    const [client, idToken] = [new OAuth2Client(), bearer(delivery)];
    const pem = createPublicKey(privateKey).export({ type: "spki", format: "pem" });
    mock.method(client, "getFederatedSignonCertsAsync", async () => ({ certs: { [headerOf(idToken).kid]: pem } }));
    const ticket = await client.verifyIdToken({ idToken, audience: delivery.url });
    return ticket.getPayload()?.email === secret;
  },
  livekit: ({ body, headers }, { secret, app }) => new WebhookReceiver(app, secret).receive(body, headers.authorization),
  qstash: ({ body, headers, url }, { secret }) => {
    const receiver = new Receiver({ currentSigningKey: secret, nextSigningKey: secret, devMode: false });
    return receiver.verify({ signature: headers["upstash-signature"], body, url });
  },
  vonage: (delivery, { secret }) => verifyVonage(bearer(delivery), secret),
  wix: ({ body }, { secret }) => {
    const client = createClient({ auth: AppStrategy({ appId: "app", publicKey: secret }) });
    return client.webhooks.parseJWT(body);
  },
};

/**
 * What we cannot sign ourselves, or the SDK can.
 * @type {Record<string, (delivery: Delivery, setup: Case) => Promise<Delivery>>}
 */
const SIGN = {
  "aws-sns": async (delivery) => {
    const message = { ...JSON.parse(delivery.body), SignatureVersion: "1" };
    const names = ["Message", "MessageId", "Subject", "SubscribeURL", "Timestamp", "Token", "TopicArn", "Type"];
    const text = names.filter((name) => name in message).map((name) => `${name}\n${message[name]}\n`);
    message.Signature = createSign("RSA-SHA1").update(text.join("")).sign(privateKey, "base64");
    return { ...delivery, body: JSON.stringify(message, null, 2) };
  },
  livekit: async (delivery, { secret, app }) => {
    const token = new AccessToken(app, secret);
    token.sha256 = createHash("sha256").update(delivery.body).digest("base64");
    return { ...delivery, headers: { authorization: await token.toJwt() } };
  },
};

/**
 * @param {Delivery} delivery
 * @param {Case} setup
 * @returns {Promise<string | null>}
 */
async function refusal(delivery, setup) {
  try {
    return (await VERIFY[setup.name](delivery, setup)) === false ? "false" : null;
  } catch (error) {
    return String(error);
  }
}

// Vonage's SDK writes to the console, and standard output is for the answer.
console.log = console.warn = () => {};
const answers = [];
for (const setup of cases) {
  const signed = await SIGN[setup.name]?.(setup.deliveries[0], setup);
  const deliveries = [...setup.deliveries, ...(signed ? [signed] : [])];
  answers.push({ refusals: await Promise.all(deliveries.map((one) => refusal(one, setup))), signed });
}
process.stdout.write(JSON.stringify(answers));
