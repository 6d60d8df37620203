// Puts the page together. Each part watches the cells of state.js, and knows no other part.

import { compileOnChange } from "./code/building.js";
import { mountCompare } from "./code/compare.js";
import { mountPanes } from "./code/panes.js";
import { mountResources } from "./code/resources.js";
import { settingsControls } from "./code/settings.js";
import { byId } from "./common/dom.js";
import { learnElements } from "./common/elements.js";
import { mountPin } from "./editor/pointing.js";
import { mountProblems } from "./editor/problems.js";
import { mountSource } from "./editor/source.js";
import { mountLaunchForm } from "./launch/form.js";
import { mountRunOptions } from "./launch/options.js";
import { mountRunButtons } from "./launch/running.js";
import { mountDownloads } from "./page/downloads.js";
import { mountFieldMarks } from "./page/fields.js";
import { mountFiles } from "./page/files.js";
import { mountGallery, openFirstExample } from "./page/gallery.js";
import { mountLink, restoreWork } from "./page/link.js";
import { mountMenus } from "./page/menus.js";
import { mountNotice, warn } from "./page/notice.js";
import { mountSplitter } from "./page/splitter.js";
import { mountTabs } from "./page/tabs.js";
import { mountTheme } from "./page/theme.js";
import { mountProfile } from "./profile/view.js";
import { mountResults } from "./results/view.js";
import { describeService, Refusal } from "./service.js";
import { settings } from "./state.js";

async function start() {
  mountTheme();
  mountTabs();
  mountMenus();
  mountSplitter();
  mountNotice();

  const service = await describeService();
  learnElements(service.capabilities);
  settings.update({ target: service.capabilities.default_target });
  byId("settings").append(...settingsControls(settings, service));
  mountSource(service.schemas);
  mountPin();
  mountProblems();
  mountPanes();
  mountResources();
  mountCompare(service);
  mountLaunchForm();
  mountRunOptions(service);
  mountRunButtons();
  mountFieldMarks();
  mountResults();
  mountProfile();
  mountDownloads();
  mountFiles(service);
  mountLink(service);
  compileOnChange();

  await mountGallery();
  if (!(await restoreWork(service))) await openFirstExample();
}

start().catch((fault) => {
  if (!(fault instanceof Refusal)) throw fault;
  warn(fault.message, () => location.reload());
});
