// How each official SDK verifies and, where it can, signs.

import { generateKeyPairSync, randomBytes } from "node:crypto";

import AdyenValidator from "@adyen/api-library/lib/src/utils/hmacValidator.js";
import { Webhooks as AnthropicWebhooks } from "@anthropic-ai/sdk/resources/beta/webhooks";
import { verifyWebhook as verifyClerk } from "@clerk/backend/webhooks";
import { WebhooksClient as ElevenLabsWebhooks } from "@elevenlabs/elevenlabs-js/wrapper/webhooks.js";
import hubspot from "@hubspot/api-client/lib/src/utils/signature.js";
import * as line from "@line/bot-sdk";
import { LinearWebhookClient } from "@linear/sdk/webhooks";
import Mux from "@mux/mux-node";
import * as notion from "@notionhq/client";
import * as octokit from "@octokit/webhooks-methods";
import { Paddle } from "@paddle/paddle-node-sdk";
import { webhooks as polar } from "@polar-sh/sdk/2027-01";
import * as sanity from "@sanity/webhook";
import { EventWebhook } from "@sendgrid/eventwebhook";
import { ApiVersion, shopifyApi } from "@shopify/shopify-api";
import "@shopify/shopify-api/adapters/web-api";
import { getHmac } from "@shopify/shopify-api/test-helpers";
import bolt from "@slack/bolt";
import { WorkOS } from "@workos-inc/node";
import { AwsLambdaReceiver as ZoomReceiver } from "@zoom/rivet/users";
import { WebhooksManager as BoxWebhooks } from "box-node-sdk/managers/webhooks";
import { basicAuthValidator } from "chargebee";
import customerio from "customerio-node";
import { verifyKey as verifyDiscord } from "discord-interactions";
import DodoPayments from "dodopayments";
import * as gocardless from "gocardless-nodejs/webhooks";
import Lithic from "lithic";
import OpenAI from "openai";
import Orb from "orb-billing";
import Razorpay from "razorpay";
import replicate from "replicate";
import { Resend } from "resend";
import { WebhooksHelper as square } from "square";
import * as standard from "standardwebhooks";
import Stripe from "stripe";
import * as svix from "svix";
import { TelnyxWebhook } from "telnyx/lib/webhooks";
import twilio from "twilio";
import { Client as WebflowWebhooks } from "webflow-api/wrapper/WebhooksClient.js";

/**
 * @typedef {{ url: string, headers: Record<string, string>, body: string }} Delivery
 * @typedef {{ signingKey: string, verifyingKey: string }} Keys
 * @typedef {object} Sdk
 * @property {Keys} keys
 * @property {(delivery: Delivery) => unknown} verify Refuses by throwing or by giving `false`.
 * @property {(delivery: Delivery) => Partial<Delivery> | Promise<Partial<Delivery>>} [sign]
 */

export const NOW = 1_800_000_000;
export const PUBLIC_URL = "https://example.test/hook?shop=1&to=a";
export const ENDPOINT_ID = "ep_1";

const secret = `whsec_${randomBytes(32).toString("base64")}`;
/** @type {Keys} */
const shared = { signingKey: secret, verifyingKey: secret };

const ed25519 = generateKeyPairSync("ed25519").privateKey.export({ format: "jwk" });
const [seed, publicKey] = [ed25519.d, ed25519.x].map((key) => Buffer.from(String(key), "base64url"));
/** @type {Keys} */
const v2a = { signingKey: `whsk_${seed.toString("base64")}`, verifyingKey: `whpk_${publicKey.toString("base64")}` };

const p256 = generateKeyPairSync("ec", {
  namedCurve: "P-256",
  privateKeyEncoding: { type: "pkcs8", format: "pem" },
  publicKeyEncoding: { type: "spki", format: "pem" },
});

/** @param {Delivery} delivery */
const asRequest = ({ url, headers, body }) => new Request(url, { method: "POST", headers, body });

/**
 * @param {string} family
 * @param {(id: string, time: Date, body: string) => string} sign
 * @returns {Sdk["sign"]}
 */
const standardHeaders = (family, sign) => ({ body }) => ({
  headers: {
    [`${family}-id`]: "msg_1",
    [`${family}-timestamp`]: String(NOW),
    [`${family}-signature`]: sign("msg_1", new Date(), body),
  },
});

/** @type {Sdk} */
const discord = {
  keys: { signingKey: seed.toString("hex"), verifyingKey: publicKey.toString("hex") },
  verify: ({ headers, body }) =>
    verifyDiscord(body, headers["x-signature-ed25519"], headers["x-signature-timestamp"], publicKey.toString("hex")),
};

const adyen = new AdyenValidator.default();
const adyenKey = randomBytes(32).toString("hex").toUpperCase();
/** @type {Keys} */
const adyenKeys = { signingKey: adyenKey, verifyingKey: adyenKey };
const workos = new WorkOS("sk_unused").webhooks;

/** @param {string} body */
function formFields(body) {
  const form = new URLSearchParams(body);
  return Object.fromEntries([...form.keys()].map((name) => [name, form.getAll(name)]));
}

/**
 * Our signer uses SHA-1, so the algorithm only changes how the SDK signs.
 * @param {string} algorithm
 * @returns {Sdk}
 */
const twilioWith = (algorithm) => ({
  keys: shared,
  verify: ({ url, headers, body }) =>
    body.startsWith("{")
      ? twilio.validateRequestWithBody(secret, headers["x-twilio-signature"], url, body)
      : twilio.validateRequest(secret, headers["x-twilio-signature"], url, formFields(body)),
  sign({ url, body }) {
    const isJson = body.startsWith("{");
    const signed = isJson ? `${url}&bodySHA256=${twilio.getExpectedBodyHash(body)}` : url;
    const signature = twilio.getExpectedTwilioSignature(secret, signed, isJson ? {} : formFields(body), algorithm);
    return { url: signed, headers: { "x-twilio-signature": signature } };
  },
});

/** @type {Record<string, Sdk>} */
export const SDKS = {
  stripe: {
    keys: shared,
    verify: ({ headers, body }) => Stripe.webhooks.signature.verifyHeader(body, headers["stripe-signature"], secret, 300),
    sign: ({ body }) => ({
      headers: { "stripe-signature": Stripe.webhooks.generateTestHeaderString({ payload: body, secret }) },
    }),
  },
  github: {
    keys: shared,
    verify: ({ headers, body }) => octokit.verify(secret, body, headers["x-hub-signature-256"]),
    sign: async ({ body }) => ({ headers: { "x-hub-signature-256": await octokit.sign(secret, body) } }),
  },
  "standard-webhooks": {
    keys: shared,
    verify: ({ headers, body }) => new standard.Webhook(secret).verify(body, headers),
    sign: standardHeaders("webhook", (...parts) => new standard.Webhook(secret).sign(...parts)),
  },
  "standard-webhooks v2a": {
    keys: v2a,
    verify: ({ headers, body }) => new standard.WebhookAsymmetric(ENDPOINT_ID, [v2a.verifyingKey]).verify(body, headers),
    sign: standardHeaders("webhook", (...parts) =>
      new standard.WebhookAsymmetricSigner(v2a.signingKey).sign(ENDPOINT_ID, ...parts),
    ),
  },
  svix: {
    keys: shared,
    verify: ({ headers, body }) => new svix.Webhook(secret).verify(body, headers),
    sign: standardHeaders("svix", (...parts) => new svix.Webhook(secret).sign(...parts)),
  },
  clerk: { keys: shared, verify: (delivery) => verifyClerk(asRequest(delivery), { signingSecret: secret }) },
  resend: {
    keys: shared,
    verify: ({ headers, body }) =>
      new Resend("re_unused").webhooks.verify({
        payload: body,
        headers: { id: headers["svix-id"], timestamp: headers["svix-timestamp"], signature: headers["svix-signature"] },
        webhookSecret: secret,
      }),
  },
  openai: {
    keys: shared,
    verify: ({ headers, body }) => new OpenAI({ apiKey: "unused" }).webhooks.verifySignature(body, headers, secret),
  },
  polar: {
    keys: shared,
    async verify({ headers, body }) {
      try {
        await polar.validateEvent(body, headers, secret);
      } catch (error) {
        // After the signature it checks the type, which is not one of Polar's.
        if (!(error instanceof polar.PolarWebhookUnknownTypeError)) throw error;
      }
    },
  },
  shopify: {
    keys: shared,
    async verify(delivery) {
      const app = { apiKey: "unused", apiSecretKey: secret, hostName: "example.test", isEmbeddedApp: false };
      const { webhooks } = shopifyApi({ ...app, apiVersion: ApiVersion.January26 });
      const rawRequest = asRequest(delivery);
      rawRequest.headers.set("x-shopify-shop-domain", "shop.example.test");
      rawRequest.headers.set("x-shopify-api-version", ApiVersion.January26);
      return (await webhooks.validate({ rawBody: delivery.body, rawRequest })).valid;
    },
    sign: ({ body }) => ({ headers: { "x-shopify-hmac-sha256": getHmac(body, secret) } }),
  },
  slack: {
    keys: shared,
    verify: ({ headers, body }) =>
      bolt.verifySlackRequest({
        signingSecret: secret,
        body,
        headers: {
          "x-slack-signature": headers["x-slack-signature"],
          "x-slack-request-timestamp": Number(headers["x-slack-request-timestamp"]),
        },
      }),
  },
  twilio: twilioWith("HMAC_SHA1"),
  "twilio sha256": twilioWith("HMAC_SHA256"),
  paddle: {
    keys: shared,
    verify: ({ headers, body }) => new Paddle("unused").webhooks.isSignatureValid(body, secret, headers["paddle-signature"]),
  },
  square: {
    keys: shared,
    verify: ({ url, headers, body }) =>
      square.verifySignature({
        requestBody: body,
        signatureHeader: headers["x-square-hmacsha256-signature"],
        signatureKey: secret,
        notificationUrl: url,
      }),
  },
  "discord-interactions": discord,
  "discord-events": discord,
  sendgrid: {
    keys: { signingKey: p256.privateKey, verifyingKey: p256.publicKey },
    verify({ headers, body }) {
      const sdk = new EventWebhook();
      const [signature, time] = ["signature", "timestamp"].map((name) => headers[`x-twilio-email-event-webhook-${name}`]);
      return sdk.verifySignature(sdk.convertPublicKeyToECDSA(p256.publicKey), body, signature, time);
    },
  },
  linear: {
    keys: shared,
    verify: ({ headers, body }) => new LinearWebhookClient(secret).verify(Buffer.from(body), headers["linear-signature"]),
  },
  zoom: {
    keys: shared,
    verify: async (delivery) =>
      (await new ZoomReceiver({ webhooksSecretToken: secret }).start()(delivery, {})).statusCode === 200,
  },
  hubspot: {
    keys: shared,
    verify: ({ url, headers, body }) =>
      hubspot.Signature.isValid({
        signatureVersion: "v3",
        clientSecret: secret,
        url,
        requestBody: body,
        signature: headers["x-hubspot-signature-v3"],
        timestamp: Number(headers["x-hubspot-request-timestamp"]),
      }),
    sign({ url, body }) {
      const timestamp = Date.now();
      const signature = hubspot.Signature.getSignature("POST", "v3", { clientSecret: secret, url, requestBody: body, timestamp });
      return { headers: { "x-hubspot-signature-v3": signature, "x-hubspot-request-timestamp": String(timestamp) } };
    },
  },
  razorpay: {
    keys: shared,
    verify: ({ headers, body }) => Razorpay.validateWebhookSignature(body, headers["x-razorpay-signature"], secret),
  },
  adyen: {
    keys: adyenKeys,
    verify: ({ body }) => adyen.validateHMAC(JSON.parse(body).notificationItems[0].NotificationRequestItem, adyenKey),
    sign({ body }) {
      const json = JSON.parse(body);
      const item = json.notificationItems[0].NotificationRequestItem;
      item.additionalData = { hmacSignature: adyen.calculateHmac(item, adyenKey) };
      return { body: JSON.stringify(json) };
    },
  },
  "adyen-platform": {
    keys: adyenKeys,
    verify: ({ headers, body }) => adyen.validateHMACSignature(adyenKey, headers.hmacsignature, body),
    sign: ({ body }) => ({ headers: { hmacsignature: adyen.calculateHmac(body, adyenKey) } }),
  },
  anthropic: { keys: shared, verify: ({ headers, body }) => new AnthropicWebhooks({}).unwrap(body, { headers, key: secret }) },
  box: {
    keys: shared,
    verify: ({ headers, body }) =>
      BoxWebhooks.validateMessage(body, { ...headers, "box-signature-version": "1", "box-signature-algorithm": "HmacSHA256" }, secret),
  },
  chargebee: {
    keys: { signingKey: "user:pass:word", verifyingKey: "user:pass:word" },
    verify: ({ headers }) => basicAuthValidator((user, password) => user === "user" && password === "pass:word")(headers),
  },
  "customer-io": {
    keys: shared,
    verify: ({ headers, body }) =>
      customerio.verifyRequestSignature({
        signingSecret: secret,
        timestamp: headers["x-cio-timestamp"],
        signature: headers["x-cio-signature"],
        body,
      }),
  },
  "dodo-payments": {
    keys: shared,
    verify: ({ headers, body }) => new DodoPayments({ bearerToken: "unused" }).webhooks.unwrap(body, { headers, key: secret }),
  },
  elevenlabs: {
    keys: shared,
    verify: ({ headers, body }) => new ElevenLabsWebhooks({}).constructEvent(body, headers["elevenlabs-signature"], secret),
  },
  gocardless: {
    keys: shared,
    verify: ({ headers, body }) => gocardless.verifySignature(body, secret, headers["webhook-signature"]),
  },
  line: {
    keys: shared,
    verify: ({ headers, body }) => line.validateSignature(body, secret, headers[line.LINE_SIGNATURE_HTTP_HEADER_NAME]),
  },
  lithic: {
    keys: shared,
    verify: ({ headers, body }) => new Lithic({ apiKey: "unused" }).webhooks.verifySignature(body, headers, secret),
  },
  mux: {
    keys: shared,
    verify: ({ headers, body }) => new Mux({ tokenId: "a", tokenSecret: "b" }).webhooks.verifySignature(body, headers, secret),
  },
  notion: {
    keys: shared,
    verify: ({ headers, body }) =>
      notion.verifyWebhookSignature({ body, signature: headers["x-notion-signature"], verificationToken: secret }),
    sign: async ({ body }) => ({
      headers: { "x-notion-signature": await notion.signWebhookPayload({ body, verificationToken: secret }) },
    }),
  },
  orb: {
    keys: shared,
    verify: ({ headers, body }) => new Orb({ apiKey: "unused" }).webhooks.verifySignature(body, headers, secret),
  },
  replicate: { keys: shared, verify: (delivery) => replicate.validateWebhook(asRequest(delivery), secret) },
  sanity: {
    keys: shared,
    verify: ({ headers, body }) => sanity.isValidSignature(body, headers[sanity.SIGNATURE_HEADER_NAME], secret),
    sign: async ({ body }) => ({
      headers: { [sanity.SIGNATURE_HEADER_NAME]: await sanity.encodeSignatureHeader(body, Date.now(), secret) },
    }),
  },
  telnyx: {
    keys: { signingKey: seed.toString("base64"), verifyingKey: publicKey.toString("base64") },
    verify: ({ headers, body }) => new TelnyxWebhook(publicKey.toString("base64")).verify(body, headers),
  },
  webflow: { keys: shared, verify: ({ headers, body }) => new WebflowWebhooks({}).verifySignature({ headers, body, secret }) },
  workos: {
    keys: shared,
    verify: ({ headers, body }) => workos.verifyHeader({ payload: JSON.parse(body), sigHeader: headers["workos-signature"], secret }),
    async sign({ body }) {
      const signature = await workos.computeSignature(Date.now(), JSON.parse(body), secret);
      return { headers: { "workos-signature": `t=${Date.now()}, v1=${signature}` } };
    },
  },
};
