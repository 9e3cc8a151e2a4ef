import react from "@vitejs/plugin-react";
import { defineConfig } from "vitest/config";

const SERVER = { target: "http://127.0.0.1:3000", changeOrigin: false };

export default defineConfig({
  plugins: [react()],
  resolve: { tsconfigPaths: true },
  build: {
    outDir: "../static",
    emptyOutDir: true,
    // These know light-dark(). The stand-in for older browsers would leave such colours unset.
    cssTarget: ["chrome123", "firefox120", "safari17.5"],
    // The pages' Content-Security-Policy allows no font as a data: address.
    assetsInlineLimit: 0,
    reportCompressedSize: false,
    chunkSizeWarningLimit: 1_000,
    // React Flow's runtime begins with "use no memo". Such directives are for the React Compiler and for
    // server components, and this build has neither.
    rolldownOptions: { checks: { moduleLevelDirective: false } },
  },
  server: { proxy: { "/api": SERVER, "/dagster": SERVER, "/sign-in": SERVER, "/sign-out": SERVER } },
  test: {
    // One worker that shares its modules: loading the UI libraries takes far longer than the tests do.
    isolate: false,
    maxWorkers: 1,
    // The app uses these, and Node 20 lacks them.
    setupFiles: ["core-js/actual/map/group-by.js", "core-js/actual/json/index.js"],
  },
});
