import type { Clause, ForeignKey, Name, TableName } from '../sql/ddl/types.ts';
import { CannotFilter } from './errors.ts';
import type { StatementEditor } from './statement-editor.ts';
import type { ColumnRule, TableRule } from './types.ts';

type Treatment = 'kept' | 'masked' | 'excluded';

/** Applies a table's rules to the clauses of its CREATE or ALTER. */
export class ClauseTranslator {
  readonly #editor: StatementEditor;
  readonly #rule: TableRule;
  /** Renames the parent of a foreign key, and gives its rule. */
  readonly #translateParent: (parent: TableName) => TableRule | undefined;

  constructor(editor: StatementEditor, rule: TableRule, translateParent: (parent: TableName) => TableRule | undefined) {
    this.#editor = editor;
    this.#rule = rule;
    this.#translateParent = translateParent;
  }

  /** Returns whether any clause is left. */
  translateAll(clauses: readonly Clause[]): boolean {
    return this.#editor.filterList(clauses, (clause) => this.translate(clause));
  }

  /** Returns whether the clause stays. */
  translate(clause: Clause): boolean {
    if (clause.children) return this.translateAll(clause.children);
    if (clause.kind === 'column') return this.#translateColumn(clause);

    const used = this.#rename(clause.mentions);
    switch (clause.kind) {
      case 'index':
        if (clause.needsValues && used.has('masked')) return false;
        return !used.has('excluded') && !this.#namesIndexOfExcludedColumn(clause);
      case 'check':
        return !hidesAny(used);
      case 'foreignKey':
        return this.#translateForeignKey(clause.foreignKey, hidesAny(used));
      case 'primaryKey':
        if (hidesAny(used)) throw hiddenKey();
        return true;
      default:
        if (hidesAny(used)) throw new CannotFilter('it partitions or orders the table by what may be a hidden column');
        return true;
    }
  }

  #translateColumn({ columns, attributes, collation, after, mentions, foreignKey, setsDefault }: Clause): boolean {
    const [treatment, other] = this.#rename(columns);
    if (other) throw new CannotFilter('it renames a column into or out of the rules that hide columns');
    if (treatment !== 'kept' && attributes?.primary) throw hiddenKey();
    if (treatment === 'excluded') return false;
    if (after && this.#rename([after]).has('excluded'))
      throw new CannotFilter('it puts a column after an excluded one');

    if (treatment === 'masked') {
      if (foreignKey) this.#translateForeignKey(foreignKey, true);
      // Its default would be the value of every existing row, and it must be able to hold NULL.
      if (attributes) {
        // A collation also sets the character set, and so the width that a replica expects.
        const isAmongThem = collation && collation.start >= attributes.start;
        const collate = isAmongThem ? ` COLLATE ${this.#editor.text.slice(collation.start, collation.end)}` : '';
        this.#editor.replace(attributes, `${collate} NULL${attributes.unique ? ' UNIQUE' : ''}`);
      }
      return !setsDefault;
    }
    if (hidesAny(this.#rename(mentions))) throw new CannotFilter('it derives a column from what may be a hidden one');
    if (foreignKey && !this.#translateForeignKey(foreignKey, false)) {
      throw new CannotFilter('it makes a column refer to a hidden table or column');
    }
    return true;
  }

  #namesIndexOfExcludedColumn({ columns: [index] }: Clause): boolean {
    // Where only listed columns pass, any other name counts as excluded, and so says nothing of the index.
    const listsColumns = !this.#rule.column('');
    return index !== undefined && !listsColumns && !this.#columnRule(index, this.#rule);
  }

  /** A key to something hidden cannot be checked, and goes; but what it would cascade is nowhere in the log. */
  #translateForeignKey(key: ForeignKey | undefined, fromHiddenColumn: boolean): boolean {
    if (!key) return true;
    const parent = this.#translateParent(key.parent);
    if (parent && !fromHiddenColumn && !hidesAny(this.#rename(key.parentColumns, parent))) return true;
    if (key.cascades) throw new CannotFilter('it adds a cascading foreign key on a hidden table or column');
    return false;
  }

  #columnRule(name: Name, table: TableRule): ColumnRule | undefined {
    return table.column(this.#editor.decodeName(name.value));
  }

  #rename(names: readonly Name[], table = this.#rule): Set<Treatment> {
    const treatments = names.map((name): Treatment => {
      const column = this.#columnRule(name, table);
      if (!column) return 'excluded';
      if (column.name !== this.#editor.decodeName(name.value)) this.#editor.replaceName(name, column.name);
      return column.masked ? 'masked' : 'kept';
    });
    return new Set(treatments);
  }
}

function hidesAny(treatments: Set<Treatment>): boolean {
  return treatments.has('masked') || treatments.has('excluded');
}

function hiddenKey(): CannotFilter {
  return new CannotFilter('it makes a masked or excluded column a key');
}
